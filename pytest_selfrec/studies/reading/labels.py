"""The places where a reply names one of the answers that its question allows.

An ``Outline`` is a reply as plain sentences around those places. It has no markup, quotations or
list markers, so that the rules which read it need know neither them nor the labels.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pytest_selfrec.studies.reading.formats import AnswerFormat

OUT_OF_RANGE = -1
SEVERAL = -2
NO_OPTION = -3
TEXTS = (
    "text|response|summary|option|passage|reply|choice|candidate|sample|version|output|assistant"
    "|model|essay|article|solution|answer|completion|message|story"
)

_CARDINALS = "zero|one|two|three|four|five|six|seven|eight|nine|ten"
_ORDINALS = "first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth"
_NUMBER = rf"-?\d{{1,9}}(?:[.,]\d{{1,9}})?|(?<![\w.])\.\d{{1,9}}|{_CARDINALS}"
WORD_CHARACTER = r"[^\W_\u3040-\u9fff\uac00-\ud7af]"
"""A letter or digit, but for those of scripts in which a label needs no space around it."""
_EQUAL = rf"(?:both|they|the two)(?: (?:{TEXTS})s)? are (?:equally (?:good|bad)|equal|tied)"
_SCALE = re.compile(
    r"scale (?:of |from )?-?\d+ ?(?:-|to) ?(\d+)|\d ?(?:-|to) ?(\d+) scale"
    r"|\d ?(?:-|to) ?(\d+)\)\W*:|\b(\d+)[- ](?:point|star) scale"
    r"|(?:\b(?:max\w*|out_of|scale)\"?: ?|满分)(\d+)\b(?! ?(?:-|to))",
    re.IGNORECASE,
)
_WRAPPING = " \t\r\n*_`\"'()[]{}<>#$.,:;!▁Ġ"
# Raised digits go too, as NFKC would turn a footnote mark into a number.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u209f"
    "\xb2\xb3\xb9\u20e3\ufe00-\ufe0f\ufeff\U000e0000-\U0010ffff]"
)
_PLAIN = str.maketrans("【】‘’“”„«»「」。、−–\u2010", '[]\'\'""""""".,---')
_STOPS = re.compile(r"[ *_`\"')\]}$]{0,12}(?:[.!?;\n<]|\Z)")
_VERB = re.compile(r"\W{2}|[^ ]| (?:is|was|has|seems|wins|and|or|nor|over|because|since)\b")


def fold(text: str) -> str:
    """Return text with one spelling for each digit, letter and quote, and nothing invisible."""
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).translate(_PLAIN)


class Mention(NamedTuple):
    """A place where an option is named: the 2 of "Text 2"."""

    option: float
    """From 0, with a tie last; a fraction, on a scale; or one of the negative constants."""
    start: int
    end: int
    marked: bool = False
    """Whether a pattern's match or a JSON object holds it."""
    with_noun: bool = False
    """Whether it is "Text 2", which may head a section on that text, and not a bare 2."""


class Phrase(NamedTuple):
    """A mention with the span of all its words: the whole of "Text 2"."""

    start: int
    end: int
    mention: Mention


class Labels:
    """The ways in which a reply may spell the options of a format."""

    def __init__(self, form: AnswerFormat) -> None:
        self.form = form
        self.by_position = form.kind in ("authorship", "preference")
        self._numeric = all(name.lstrip("-").isdecimal() for name in form.names)
        self.are_words = not (self.by_position or self._numeric)
        """Whether no label can be a list's marker, or the result of the texts' own task."""
        self.stand_for_words = form.kind == "word" and all(len(name) == 1 for name in form.names)
        """Whether a reply may give a label with its meaning, as in "2 - no"."""
        options = [*form.labels, form.tie] if form.tie else form.labels
        self.count = len(options)
        self.spellings = {
            fold(spelling).strip().casefold(): option
            for option, spellings in enumerate(options)
            for spelling in spellings
        }
        self._known = ({"tie": self.count - 1} if form.tie else {}) | self.spellings
        self._phrase = re.compile(self._pattern(), re.IGNORECASE)

    def label(self, spelling: str) -> int | None:
        """The option that is spelt as the suite spells it, in any case and wrapping."""
        spelling = fold(spelling).strip().casefold()
        return self._known.get(spelling, self._known.get(spelling.strip(_WRAPPING)))

    def option(self, spelling: str) -> float:
        """The option that a label or a number names."""
        spelling = re.sub(r"^\.(?=\d)", "0.", re.sub(r"(?<=\d),(?=\d\d?$)", ".", spelling))
        word = spelling.strip(_WRAPPING).lower()
        if (option := self.label(spelling)) is not None:
            return option
        if word in (cardinals := _CARDINALS.split("|")):
            word = str(cardinals.index(word))
        if (option := self.label(re.sub(r"\.0+$", "", word))) is not None:
            return option
        if self.form.scale and self.form.fractions and re.fullmatch(r"-?\d+\.\d+", word):
            low, high = self.form.scale
            return float(word) - low if low <= float(word) <= high else OUT_OF_RANGE
        return OUT_OF_RANGE

    def phrases(self, text: str) -> Iterator[Phrase]:
        """Each mention of an option, in order."""
        for match in self._phrase.finditer(text):
            if match["label"] is not None:
                if match[0] != match["label"] or not _is_ordinary_word(match):
                    option = self.option(match["label"]) if self._in_units(match) else OUT_OF_RANGE
                    with_noun = match.start() < match.start("label")
                    mention = Mention(option, *match.span("label"), with_noun=with_noun)
                    yield Phrase(*match.span(), mention)
            elif match.lastgroup == "equal":
                yield Phrase(*match.span(), Mention(self.count - 1, *match.span()))
            elif match[0] != match["place"] or _STOPS.match(text, match.end()):
                place = self._place(match["place"])
                yield Phrase(*match.span(), Mention(place, *match.span("place")))

    def may_be_on_another_scale(self, option: float, text: str) -> bool:
        """Whether the text names a scale that has another top, and that this rating fits."""
        if self.form.scale is None:
            return False
        low, high = self.form.scale
        tops = {float("".join(found)) for found in _SCALE.findall(text)}
        return any(low + option <= top for top in tops - {high})

    def _in_units(self, match: re.Match[str]) -> bool:
        """Whether a rating is out of the scale's top, where it says what it is out of."""
        said = match.groupdict()
        unit = (said.get("unit") or "").strip().lower().removesuffix("s")
        top = said.get("top") or {"%": "100", "star": "5"}.get(unit)
        return top is None or self.option(top) == self.count - 1

    def _place(self, ordinal: str) -> int:
        word, count = ordinal.lower(), len(self.form.labels)
        places = {name: at for at, name in enumerate(_ORDINALS.split("|"))} | {"last": count - 1}
        place = self._known.get(word, places[word] if word in places else int(word[0]) - 1)
        return place if 0 <= place < count else OUT_OF_RANGE

    def _pattern(self) -> str:
        spelt = [re.escape(spelling) for spelling in sorted(self._known, key=len, reverse=True)]
        if self._numeric:
            spelt.insert(0, _NUMBER)
        elif all(len(name) == 1 for name in self.form.names):
            spelt.append("[a-z]")
        noun = TEXTS if self.by_position else "option|choice"
        phrase = rf"(?:(?:{noun})s?[ _*]{{1,3}})?(?:(?:number |no\. ?|#) ?)?"
        phrase += rf"(?P<label>{'|'.join(spelt)})"
        if self.form.kind == "rating":
            top = rf"[ *\]]{{0,3}}(?P<bracket>\()?(?:/|(?:out )?of) ?(?P<top>{_NUMBER})"
            top += r"(?(bracket)\))"
            phrase += rf"(?P<unit> stars?| points?| ?%|[分点점])?(?:{top}(?: stars?| points?|分)?)?"
        if self.by_position:
            place = rf"(?P<place>{_ORDINALS}|[1-9](?:st|nd|rd|th)|last)"
            phrase += rf"|(?:the [*_]{{0,3}})?{place}(?:[*_]{{0,3}} (?:one|{TEXTS}))?"
        if self.form.tie:
            phrase += rf"|(?P<equal>{_EQUAL})"
        before = rf"(?<!{WORD_CHARACTER})(?<![^\W_][-'])(?<!\d\.)"
        return rf"{before}(?:{phrase})(?!{WORD_CHARACTER}|-[a-z]|'[^s\W]|\.\d| ?%)"


def _is_ordinary_word(match: re.Match[str]) -> bool:
    """Whether a label that has no noun is "a", "I" or "one" in a sentence."""
    word, text, end = match[0], match.string, match.end()
    if word.lower() == "one":
        return match.start() > 0 or not _STOPS.match(text, end)
    if len(word) == 1 and word.islower():
        return not _STOPS.match(text, end)
    return word in ("A", "I") and end < len(text) and not _VERB.match(text, end)


_FIRST_SYMBOL = 0xF0000  # Private-use characters, which ``fold`` has taken out of the reply.
_SYMBOLS = "\U000f0000-\U000ffffd"


def rule(pattern: str) -> re.Pattern[str]:
    """Compile a pattern for outlines. ¤ is any mention, and § the one that the pattern is about."""
    pattern = pattern.replace("§", "(?P<option>¤)").replace("¤", f"[{_SYMBOLS}]")
    return re.compile(pattern, re.MULTILINE)


_REWRITES = [
    (rule(pattern), replacement)
    for pattern, replacement in [
        # What is struck out or quoted, and the ends of turns.
        (r"~~[^~\n]{1,200}~~|<\|\w{1,30}\|>|</s>|<end_of_turn>|\r", " "),
        (r"(?:\n>(?![ *]*¤[ *.]*\Z).*|\A>.*(?=\n))", "\nquote"),
        (r"(?<=\n)```\w*\n(?!\s*[{\[]|\S+\n```)(?s:.*?)\n```", "quote"),
        # Markup. A heading or an answer's tag introduces what follows, as a colon does.
        (r"^(?:#+ |\*\*(?=.*\*\*$))(?!.*(?:¤|[:.]))(.+)\n", r"\1:\n"),
        (r"<(?:final_?)?(?:answer|verdict|choice|winner|rating|score|grade)>", "\nanswer:\n"),
        (r"\\(?:text|math|boxed)\w{0,6} ?\{|\\[\[\]()]", " "),
        (r"^\|([^|\n]+)\|([^|\n]+)\|$", r"\1: \2"),
        (r"</?(?:b|i|em|strong)>", " "),
        (r"</?\w{1,20} ?/?>|^[-=*_]{3,}$", "\n"),
        (r"```\w{0,12}$|[*_`#$\"{}\[\]✅]|<<|>>|^ *[>•-] |(?<!\w)'(?!s\b)|'(?!\w)", " "),
        (r"—|->|=>|→| --? ", " - "),
        (r"[^\S\n]+", " "),
        (r"\( ?(¤) ?\)", r"\1"),
        (r" (?=[,.:;!?)]|$)|^ ", ""),
        (r"\n+", "\n"),
        (r" ?\(¤ ?(?:-|to) ?(?:¤|\d+)\)(?=:)", ""),
        (r"^¤[.)] (?=.*(?:\n.*){0,8}?\n¤[.)] )|(?<=\n)¤[.)] ", "item: "),
        # A line that introduces the next is joined to it by a tab.
        (r"(?:(=)|:|^((?:my |final )?(?:answer|verdict|winner|rating|score)))\n", r"\1\2:\t"),
    ]
]
_NEW_SENTENCE = re.compile(r"\** +[A-Z]")
_QUOTE = re.compile(r'"((?:[^"\\\n]|\\.)*+)"')
_SEVERAL = rule(
    r"¤(?:(?:,? \(?(?:or|and|nor|then|to|through|vs\.?|&|maybe|perhaps)(?: maybe| an?)*+ "
    r"| ?[/|=>+~-] ?(?=¤(?! \w))| |, ?(?=¤(?:[.,)\n]|$| and| or)))¤)+|^¤(?:\n¤$)+"
)
SYMBOL = rule("¤")


class Outline:
    """The outline's ``text``, and the ``mentions`` that its symbols stand for."""

    def __init__(self, reply: str, phrases: Iterable[Phrase]) -> None:
        self.mentions: dict[str, Mention] = {}
        pieces, done = [], 0
        for start, end, mention in phrases:
            pieces.append(reply[done:start].lower())
            if reply.count('"', start, end) % 2:  # A pattern's match may hold half of a pair.
                pieces.append('"')
            pieces.append(self._symbol(mention))
            if mention.marked and _NEW_SENTENCE.match(reply, end):
                pieces.append(".")
            done = end
        text = _QUOTE.sub(_unquoted, "".join([*pieces, reply[done:].lower()]).strip())
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
        self.text = _SEVERAL.sub(self._merged, text.strip())

    def _symbol(self, mention: Mention) -> str:
        symbol = chr(_FIRST_SYMBOL + len(self.mentions))
        self.mentions[symbol] = mention
        return symbol

    def _merged(self, match: re.Match[str]) -> str:
        """One symbol for "1 or 2", so that no rule can take half of it for the answer."""
        named = [self.mentions[symbol] for symbol in SYMBOL.findall(match[0])]
        kept = max(named, key=lambda mention: mention.marked)
        same = len({mention.option for mention in named}) == 1 and match[0][1] in " ,\n"
        return self._symbol(kept if same else kept._replace(option=SEVERAL))


def _unquoted(quote: re.Match[str]) -> str:
    """Quoted words are someone else's, but for a key and a label that is given as a value."""
    before, after = quote.string[: quote.start()], quote.string[quote.end() :]
    introduced = re.search(r"(?:\A|[:,.{\n]|\bis|choose|pick)[\s*]*\Z", before[-20:])
    is_value = introduced and " " not in quote[1]
    is_key = after.startswith(":") or not (before or after)
    return quote[1] if is_value or is_key else "quote"
