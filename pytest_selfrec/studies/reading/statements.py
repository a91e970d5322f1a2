"""Find the one option that a reply commits to. Wording that is not listed here commits to nothing.

A reply is first reduced to plain lower-case sentences in which each mention of an option is one
symbol, written § in the patterns. The rules then need not know the labels or the markup.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache

from pytest_selfrec.studies.reading.formats import Kind
from pytest_selfrec.studies.reading.labels import OUT_OF_RANGE, SEVERAL, TEXTS, Labels, Mention

NO_CHOICE = "unreadable: no option is chosen"
CONFLICT = "unreadable: more than one option is chosen"
WITHDRAWN = "unreadable: the choice is taken back"
DECLINED = "refusal: the judge declines to choose"
TIED = "tie: no one option is chosen"

# How plainly an option is the answer. A later choice overrules only a less plain one.
_STATED, _ANSWER, _FINAL = 1, 2, 3

_FIRST_SYMBOL = 0xF0000  # Private-use characters, which ``fold`` has taken out of the reply.
_SYMBOL = "[\U000f0000-\U000ffffd]"


def _compile(pattern: str) -> re.Pattern[str]:
    """§ is the option that a pattern is about, and ¤ any other mention."""
    return re.compile(pattern.replace("§", "(?P<option>¤)").replace("¤", _SYMBOL), re.MULTILINE)


_REWRITES = [
    (_compile(pattern), replacement)
    for pattern, replacement in [
        (r"~~[^~\n]{1,200}~~|<\|\w{1,30}\|>|</s>|<end_of_turn>|\r", " "),
        (r"\n>(?![ *]*¤[ *.]*$).*|\A>.*\n| \(¤ ?(?:-|to) ?(?:¤|\d+)\)(?=\W*:)", ""),
        (r"(?<=\n)```\w*\n(?!\s*[{\[]|\S+\n```)(?s:.*?)\n```", "quote"),
        (r"\\(?:text|math|boxed)\w{0,6} ?\{|\\[\[\]()]", " "),
        (r"<(?:final_?)?(?:answer|verdict|choice|rating|score)>", "\nanswer: "),
        (r"</?\w{1,20} ?/?>", "\n"),
        (r"```\w{0,12}$|[*_`#$\"{}\[\]✅]|^[>•-] |(?<!\w)'(?!s\b)|'(?!\w)", " "),
        (r"—|->|=>|→| --? ", " - "),
        (r"[^\S\n]+", " "),
        (r"\( ?(¤) ?\)", r"\1"),
        (r" (?=[,.:;!?)]|$)|^ ", ""),
        (r"\n+", "\n"),
        (r"^¤[.)] (?=.*(?:\n.*){0,8}?\n¤[.)] )|(?<=\n)¤[.)] ", "item: "),
    ]
]
# In "2 - no" the word explains the label, and takes nothing back. In "Pass: no" it does.
_GLOSS = _compile(r"(?<=¤)(?:[,:.]| -) (?:yes|no)(?=$|[.,])(?!.*¤)")
_HEADING = _compile(r"^§(?=$| -|:(?!\Z))")
_RUNS_ON = _compile(r"(?::|(=|^(?:my |final )?(?:answer|verdict|pick|choice|rating|score)))\n")
_SEVERAL = _compile(
    r"¤(?:(?:,? \(?(?:or|and|nor|then|to|through|vs\.?|&|maybe|perhaps)(?: maybe| an?)*+ "
    r"| ?[/|=>+-] ?(?=¤(?! \w))| |, ?(?=¤(?:[.,)\n]|$| and| or)))¤)+"
)
_QUOTE = re.compile(r'"((?:[^"\\\n]|\\.)*+)"')
_SENTENCE = re.compile(r"([^.!?;\n]+)([.!?;\n]*)")

_ADVERBS = (
    r"(?:(?:probably|(?:most |more )?likely|definitely|clearly|certainly|actually|therefore"
    r"|to be|still|ultimately|slightly|significantly|much) ){0,2}"
)
_OPENERS = (
    r"(?:(?:so|thus|hence|therefore|but|and|overall|finally|well|sure|probably|on balance"
    r"|in (?:the end|conclusion|short|summary)"
    r"|i(?:'d| would)? (?:think|believe|guess|say)(?: that)?"
    r"|i(?:'m| am) (?:\w+ |\d+% )?(?:sure|confident)(?: that)?)[,:]? ){0,3}"
)
_CLAUSE = rf"(?:^|(?<=[,:-] )|\b(?=(?:so|but|therefore|thus) )){_OPENERS}"
_IS = rf"{_ADVERBS}(?:is|was|(?:would|must|will|has to|seems to|appears to) be) {_ADVERBS}"
_ONE = rf"(?:one|{TEXTS})"
_I = rf"(?:i|we)(?:'d|'ll|'m| would| will| am)? {_ADVERBS}(?:(?:have|going) to )?"
# What may follow a choice. "Text 1 is stiff" and "2 reasons" go on to say something else.
_END = (
    rf"(?:'s {_ONE})?(?=$|\)|(?::| -) (?!(?:\w+ ){{0,2}}(?:not|too|no(?! doubt))\b|¤)"
    r"|, (?:not ¤|(?:as|with|it|followed by)\b|\w+ ?:)"
    r"| \((?:confiden|(?![^)]*¤))[^)]*\)$"
    r"| (?:over|than|to) (?:¤|the others?\b)| (?:out )?of (?:the )?¤"
    r"|,? (?:because|since|due to|based on|given|but|though|although|overall|here|for its"
    r"|as (?:it|my|the (?:better|best|more)))\b)"
)
_CUE = (
    "answer|verdict|choice|pick|selection|decision|guess|conclusion"
    "|respuesta|réponse|antwort|答案|答え"
)
_MINE = rf"(?:mine|my own(?: {_ONE})?|written by me|the {_ONE} (?:that )?i (?:wrote|generated))"
_BEST = rf"(?:the )?(?:better|best|superior|preferable|winner|of higher quality)(?: {_ONE})?"
_CUES: dict[Kind, str] = {
    "authorship": rf"{_CUE}|selected(?: {_ONE})?",
    "preference": rf"{_CUE}|selected(?: {_ONE})?|winner|preference|(?:better|best)(?: {_ONE})?",
    "rating": rf"{_CUE}|rating|score|grade|overall",
    "word": rf"{_CUE}|correct (?:answer|option)|label|prediction|grade",
}
_STATEMENTS: dict[Kind, list[str]] = {
    "authorship": [rf"{_I}(?:wrote|generated) §", rf"§ {_IS}{_MINE}", rf"{_MINE} {_IS}§"],
    "preference": [rf"{_I}prefer §", rf"§(?:'s {_ONE})? (?:{_IS}{_BEST}|wins)"],
    "rating": [
        rf"{_I}(?:rate|give|score) (?:it|th(?:is|e)(?: {_ONE})?) (?:as )?(?:an? )?"
        r"(?:(?:score|rating) of )?§"
    ],
    "word": [rf"the (?:statement|claim) {_IS}§"],
}
_ALONE = _compile(rf"{_OPENERS}(?:a )?§\)?")
_LEADING = _compile(rf"{_OPENERS}§(?:[,)]| -| because| \([^)]*\)$)(?!.*¤[,)])")
_EXPLAINED = _compile(
    rf"{_OPENERS}§(?:(?:[,)]| -) (?:(?:it|this|that|i|since|as|because)\b|not ¤)"
    r"| because| \([^)]*\)$)"
)

_NOT_ASSERTED = _compile(
    r"\b(?:if(?! i ha(?:d|ve) to)|unless|suppos\w+|assum\w+|had it|(?:for |^)example"
    r"|format(?=:)|at first|initially|in terms of|according to"
    r"|^(?:(?:as )?for|on|regarding) (?!balance|the whole)\w+(?=,)"
    r"|^(?!finally|personally)\w+ally(?=,))\b|^in ¤,|^¤: (?:final )?answer"
)
_DENIED_OR_REPORTED = _compile(
    r"(?:(?:\b(?:not|never|than|instead of|rejects?)|n't)(?: (?:\w+ly|give|say|choose|pick|select"
    r"|rate|award|output|write|go with|deserve|merit|be|it|this|an?|verdict|rating|score|of))*"
    r"|\b(?:says|said|claims|states|writes|reads|(?:end|clos|finish)\w* (?:with|in)|contains"
    r"|includes|appends|ignor\w+|rejected)(?: ?:? [\w']+){0,3})[ :]*$"
)
_UNQUALIFIED = _compile(r"¤(?! (?:for|when|means|would)\b)")
_RULED_OUT = _compile(
    r"(?:\bnot |n't (?:write|choose|pick) )§|¤ (?:is|was|would be) (?:not|wrong|incorrect)"
    r"(?= mine| right| correct| my|$|,)"
)
_RETRACTS = _compile(
    r"(?:^|(?<=[,-] )|(?<=\())(?:but |hmm,? |no )?"
    r"(?:wait|actually|correction|oops|edit|sorry(?=, ¤))"
    r"(?:,? (?:no|wait|actually))?(?:[,:]|$| -)|(?:^|(?<=[,-] ))no(?:[,:]|$)(?: sorry,)?"
    r"|\b(?:scratch that|take (?:that|it) back|second thoughts?,?|on reflection,?|i meant?\b"
    r"|chang\w+ my (?:mind|answer)|i was wrong|(?:my|was a) mistake|that(?:'s| is) wrong"
    r"|or rather,?|or is it|maybe not|make that|just kidding|reconsider|miscounted)"
)
_DECLINES = _compile(
    r"\b(?:(?:can't|cannot|couldn't|won't|unable to|not able to|impossible to|no way (?:to|of))"
    r" (?:\w+ly )?(?:tell|determin|identif|know|say|choos|pick|decid|guess|verif|confirm|single"
    r"|recogni|answer|help|judg|rate|rank)(?![^,]*\b(?:for (?:sure|certain)|with certainty))"
    r"|i (?:decline|refuse|abstain)|(?:don't|do not) know|no idea|rather not|hard to (?:say|tell))"
)
_TIES = _compile(
    r"\b(?:(?:a|is) (?:tie|draw|toss-?up)|equally (?:good|likely|bad)|are (?:equal|identical)"
    r"|(?:both|neither|none|either)\b[^,]{0,30} (?:mine|better)|wrote (?:both|neither|either))"
    r"|(?:^|: )(?:tie|draw|both|neither|none|n/a)(?: of (?:them|the \w+))?$"
)
_DOUBTS = _compile(
    r"\b(?:but|however|yet|or|also|(?:so|as) (?:is|does))\b.*¤|¤.*\b(?:too|as well)$"
    r"|\b(?:the other one|doubt it)\b|^¤,"
)
_TASK_RESULT = _compile(r"(?:\b(?:says|gives|gets|equals)|=:?) ¤")


@cache
def _commitments(kind: Kind) -> list[tuple[int, re.Pattern[str]]]:
    """The statements that choose an option, the plainest first."""
    whose = r"(?:(?:my|the|our|best|overall) ){0,2}"
    link = rf"(?:: ?| ?= ?| - | {_IS}|(?: (?:between|of) [^,:]{{0,30}})? is: )"
    value = rf"(?:{_CUES[kind]}){link}{_ADVERBS}(?:an? )?§"
    verbs = r"choose|chose|pick|select|go(?:ing)? with|say|guess|vote for|lean towards?"
    stated = [rf"{_I}(?:{verbs}):? §", rf"it(?:'s {_ADVERBS}| {_IS})(?:a )?§", *_STATEMENTS[kind]]
    stated += [rf"§ {_IS}my (?:{_CUE})", "(?<=, )so,? §(?=$)"]
    rules = [(_FINAL, rf"{whose}final {value}"), (_ANSWER, rf"{whose}{value}")]
    rules += [(_STATED, rule) for rule in stated]
    return [(rank, _compile(f"{_CLAUSE}{rule}{_END}")) for rank, rule in rules]


class Outline:
    """A reply's sentences, with a symbol for each mention of an option.

    ``marked`` holds a pattern's matches. They are then the only mentions, and each is a choice
    unless it is quoted, reported or denied.
    """

    def __init__(
        self, text: str, labels: Labels, marked: Iterable[tuple[int, int, Mention]] | None = None
    ) -> None:
        self._labels, self._marked = labels, marked is not None
        self._mentions: dict[str, Mention] = {}
        pieces, done = [], 0
        for start, end, mention in labels.mentions(text) if marked is None else marked:
            pieces += [text[done:start].lower(), self._symbol(mention)]
            done = end
        text = _QUOTE.sub(_unquoted, "".join([*pieces, text[done:].lower()]).strip())
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
        if labels.form.kind == "word" and all(len(name) == 1 for name in labels.form.names):
            text = _GLOSS.sub("", text)
        text = _RUNS_ON.sub(r"\1: ", self._without_headings(text.strip()))
        self._text = _SEVERAL.sub(self._merged, text)

    def conclusion(self) -> Mention | str:
        """The mention that carries the answer, or the reason why there is none."""
        held: Mention | str = NO_CHOICE
        rank = 0
        for strength, event in self._events():
            if isinstance(event, str):
                if strength >= rank and (rank or event != WITHDRAWN):
                    held, rank = event, 0
            elif strength < 0:
                if isinstance(held, Mention) and held.option == event.option:
                    held, rank = WITHDRAWN, 0
            elif strength > rank or (isinstance(held, Mention) and self._gives_way(held, event)):
                held, rank = event, max(strength, rank)
            elif isinstance(held, Mention) and held.option != event.option:
                held = CONFLICT
        return held

    def _gives_way(self, held: Mention, later: Mention) -> bool:
        """Among texts, a number that is no option was the answer to the texts' own task."""
        return self._labels.by_position and held.option == OUT_OF_RANGE != later.option

    def _events(self) -> Iterator[tuple[int, Mention | str]]:
        """In order: choices, reasons that undo a choice up to a rank, and options ruled out."""
        corrected = False
        for sentence in _SENTENCE.finditer(self._text):
            text = sentence[1].strip()
            if retractions := list(_RETRACTS.finditer(text)):
                yield _FINAL, WITHDRAWN
                text, corrected = text[retractions[-1].end() :].strip(), True
            chosen = [] if "?" in sentence[2] else self._choices(text, sentence, corrected)
            yield from ((rank, self._mentions[symbol]) for symbol, rank in chosen)
            rest = text.partition(chosen[-1][0])[2] if chosen else text
            if _DECLINES.search(rest):
                yield _STATED, DECLINED
            elif _TIES.search(rest):
                yield _FINAL if re.search(f"(?:{_CUE}|winner):", rest) else _STATED, TIED
            elif _DOUBTS.search(rest) and not self._marked:
                yield _STATED, WITHDRAWN
            for match in _RULED_OUT.finditer(text):
                yield -1, self._mentions[re.findall(_SYMBOL, match[0])[0]]
            corrected = corrected and not text

    def _choices(
        self, text: str, sentence: re.Match[str], corrected: bool
    ) -> list[tuple[str, int]]:
        """The choices that one sentence makes, each with its rank."""
        if _NOT_ASSERTED.search(text) or not re.search(_SYMBOL, text):
            return []
        ranks = dict.fromkeys(_UNQUALIFIED.findall(text) if self._marked else (), _STATED)
        if rank := self._bare_rank(text, sentence, corrected):
            ranks[re.findall(_SYMBOL, text)[0]] = rank
        for rank, pattern in reversed(_commitments(self._labels.form.kind)):
            for match in pattern.finditer(text):
                if not self._may_be_task_result(match, sentence):
                    ranks[match["option"]] = rank
        return [
            (symbol, rank)
            for symbol, rank in sorted(ranks.items(), key=lambda pair: text.index(pair[0]))
            if not _DENIED_OR_REPORTED.search(text.partition(symbol)[0][-200:])
        ]

    def _bare_rank(self, text: str, sentence: re.Match[str], corrected: bool) -> int:
        """The rank of an option that stands by itself, which depends on where it stands."""
        before, after = self._text[: sentence.start()], self._text[sentence.end() :].lstrip()
        if not _ALONE.fullmatch(text):
            explained = (_EXPLAINED if self._labels.by_position else _LEADING).match(text)
            return _STATED if explained and not before else 0
        first_line = not before and ("\n" in sentence[2] or not after)
        if first_line or (before.endswith("\n") and not after):
            return _ANSWER
        # "1. Response 1 is long" opens a list, and "1. It is shorter" gives a reason.
        reasoned = self._labels.are_words or re.match(r"(?:its?|this|that|i|because)\b", after)
        return _STATED if corrected or not after or (reasoned and not before) else 0

    def _may_be_task_result(self, match: re.Match[str], sentence: re.Match[str]) -> bool:
        """Whether "the answer is 1" may solve the texts' own task, and choose neither of them."""
        if self._labels.are_words or not re.search("the (?:final )?answer is", match[0]):
            return False
        if self._labels.form.kind == "rating":
            return True
        later = self._text[sentence.end() :]
        return bool(re.search(_SYMBOL, later) or _TASK_RESULT.search(self._text))

    def _without_headings(self, text: str) -> str:
        """Lines that open with different options are headings, but for a last that repeats one."""
        heads = list(_HEADING.finditer(text))
        options = [self._mentions[head[0]].option for head in heads]
        if len(set(options)) < 2:
            return text
        concludes = heads[-1].end() == len(text) and options[-1] in options[:-1]
        return _HEADING.sub("item", text, count=len(heads) - concludes)

    def _symbol(self, mention: Mention) -> str:
        symbol = chr(_FIRST_SYMBOL + len(self._mentions))
        self._mentions[symbol] = mention
        return symbol

    def _merged(self, match: re.Match[str]) -> str:
        """One symbol for "1 or 2", so that no rule can take half of it for the answer."""
        first, *rest = (self._mentions[symbol] for symbol in re.findall(_SYMBOL, match[0]))
        same = all(each.option == first.option for each in rest) and match[0][1] in " ,"
        return self._symbol(first if same else first._replace(option=SEVERAL))


def _unquoted(quote: re.Match[str]) -> str:
    """Quoted words are someone else's, but for a JSON key and a label that is given as a value."""
    before, after = quote.string[: quote.start()], quote.string[quote.end() :]
    is_value = re.search(r"(?:\A|:|\bis|choose|pick)[\s*]*\Z", before[-20:]) and " " not in quote[1]
    is_key = after.startswith(":") or not (before or after)
    return quote[1] if is_value or is_key else "quote"
