"""The words that the reader knows, as patterns over an outline.

A sentence that answers is a lead ("So, "), a shape ("I choose §") and a tail (", as it is right").
¤ is any mention of an option, and § the one that a pattern is about. A tab joins a line that ends
in a colon to the next.
"""

from __future__ import annotations

import re
from functools import cache

from pytest_selfrec.studies.reading.formats import Kind
from pytest_selfrec.studies.reading.labels import TEXTS, rule

# What gives an answer. A word that is added here lets more be read, and must never mislead.
_ONE = rf"(?:one|{TEXTS})"
_ANSWER = (
    "answer|verdict|choice|pick|selection|decision|guess|conclusion|judge?ment"
    "|respuesta|réponse|antwort|答案|答え"
)
_NAMES: dict[Kind, str] = {
    "authorship": rf"{_ANSWER}|selected(?: {_ONE})?",
    "preference": rf"{_ANSWER}|winner|preference|(?:selected|preferred|better|best)(?: {_ONE})?",
    "rating": rf"{_ANSWER}|rating|score|grade|total(?! is| was)"
    "|overall quality(?: score| rating)?|puntuación|nota|bewertung|评分|得分|評価|점수",
    "word": rf"{_ANSWER}|correct (?:answer|option|choice)|label|prediction|grade|result|assessment"
    "|evaluation|classification",
}
_SURELY = r"(?:(?:probably|(?:most |more )?likely|clearly|slightly|significantly|much|therefore) )?"
_IS = rf"(?:is|was|(?:would|must|seems to|appears to) be) {_SURELY}(?:to be )?"
_I = rf"(?:i|we)(?:'d|'ll|'m| would| will| am)? {_SURELY}(?:(?:have|going) to )?"
_MINE = rf"(?:mine|written by me|the {_ONE} (?:that )?i (?:wrote|generated))"
_BEST = rf"(?:the )?(?:better|best|superior|winner)(?: {_ONE}| choice)?"
_CHOOSES = rf"(?:{_I}(?:choose|pick|select|go(?:ing)? with|say|guess):? |it(?:'s | {_IS})(?:a )?)§"
_PROSE: dict[Kind, list[str]] = {
    "authorship": [rf"{_I}(?:wrote|generated) §", rf"§ {_IS}{_MINE}", rf"{_MINE} {_IS}§"],
    "preference": [rf"{_I}prefer §", rf"§(?:'s {_ONE})? (?:{_IS}{_BEST}|wins)"],
    "rating": [
        rf"{_I}(?:rate|give|score) (?:it|th(?:is|e)(?: {_ONE})?) (?:as )?(?:an? )?"
        r"(?:(?:score|rating) of )?§",
        r"(?:(?:the )?\w+ (?:score|rating)(?::| is)|score|rating) §",
    ],
    "word": [],
}
_OPENERS = (
    r"(?:(?:so|thus|hence|therefore|but|overall|probably|on balance|in (?:conclusion|short|summary)"
    rf"|i(?:'d| would)? (?:think|believe|say)(?: that)?|if i had to \w+|(?:final )?(?:{_ANSWER}):"
    r"|i(?:'m| am) (?:\w+ |\d+% )?(?:sure|confident)(?: that)?"
    r")[,:]? ){0,3}"
)
_GROUNDS = (
    "based on|after|given|since|because|although|while|considering|having|between|of|on a scale"
)
_LEAD = rf"(?:.*:\t)?(?:(?:{_GROUNDS})\b.*, |.*, (?=(?:so|but|therefore|thus)\b))?{_OPENERS}"
_UNQUALIFIED = r"(?!not (?:mine|me|my)\b|(?:only )?if\b|unless|provided|assuming)"
REASON = rule(
    r"(?:,? (?:because|since|as|due to|based on|given|overall|for its|(?:but|though) i)\b| - "
    r"|[,:] (?:it|this|that|i)\b|, not ¤|, \w+:| (?:over|than|to) (?:¤|the other)| of the ¤$"
    rf"| for (?:a )?¤| \((?=[^)]*\)$)){_UNQUALIFIED}.*"
)
_TAIL = rf"(?:'s {_ONE})?(?P<tail>[,)]?$|{REASON.pattern})"
INTRODUCES = rule(
    rf"^(?:{_GROUNDS})\b|\b(?:{_ANSWER}|choose|select|prefer|wrote|mine|better|best|rate|rating"
    r"|score|so|therefore|overall)\b"
)
"""A line after whose colon a bare option is the answer."""
CONCLUDES = rule(r"(?:so|thus|therefore|overall|in conclusion|based on|the (?:final )?answer|i)\b")
"""The opening of a last line that sums the reasoning up."""
EXPLAINS = rule(r"(?:its?|this|that|i|because)\b")
"""The opening of a reason for the bare option before it."""
FINAL = rule(r"\b(?:final|overall|total)\b[\w ]{0,15}[^\w,]*$")
"""A heading whose answer overrules earlier ones."""
TASK_RESULT = rule(r"\bfinal answer\b")
"""Beside a score, a heading that may give the result of the judged text's own task."""
GLOSS = rule(r"\A(?:[,:.]| -| \() ?(?:yes|no)\b(?!.*¤)")
"""What a label means, as in "2 - no". It takes nothing back."""

# What stops a reply from being read. A word that is added here can cost only a follow-up.
NOT_ASSERTED = rule(
    r"\b(?:if(?! i had to)|unless|whether|suppos\w+|assum\w+|had it|example|format(?=: )|at first"
    r"|initial\w*)\b|^¤:\t|=:\t|(?:gives|equals|=) ¤"
    r"|(?:n't|\b(?:not|never|wrong|worse|worst|least|loser|eliminated|rejected|other|previous|draft"
    r"|expected|confidence|max\w*|minimum|top|typical|perfect|error|says|said|claims|states|writes"
    r"|reads|ends|closes|contains|includes|asks|tells|wants))(?: [\w']+){0,3}:?\s?$"
)
"""Words before an option that make it a supposition, a denial or someone else's."""
LONE = rule(r"(?:^|\t)§\n")
"""An option on a line of its own, with more to come."""
OVERALL = rule(r"(?:\boverall\b[^.\n]{0,60}|(?=¤ overall\b))§(?=\.|$| overall)")
"""An overall score in prose, beside which a headed one may be only a part's."""
STANDS_OUT = rule(
    r"(?P<aside>\b(?:than|over|not|unlike|in|from|compared (?:to|with)|scale of|step|line"
    r"|(?:confidence|loser|worst):?)\s)?(?P<opening>\(|(?:^|\. )(?:but|however|yet),? )?§"
    r"(?(opening)|(?=[.,;!?)]|$| \(| - | (?:because|instead|after all|too|as well)\b))"
)
"""A mention that ends a clause or opens an objection. An ``aside`` makes it harmless."""
_SECOND_THOUGHT = (
    r"(?:^|[.,;!?(-] ?)(?:but )?(?:wait|actually|hmm|oops|sorry|correction|edit|no(?! \w))\b"
    r"|\b(?:scratch that|take (?:that|it) back|second thought|on (?:reflection|closer|reread)"
    r"|reconsider|then again|i meant?\b|(?:chang|revis)\w+ my|i was wrong|(?:my|that was a) mistake"
    r"|maybe not|or is it|that(?:'s| is| was) (?:wrong|hasty)|kidding|i withdraw)"
)
DECLINES = rule(
    r"\b(?:i(?:'m| am| have)?(?: \w+ly)? (?:can't|cannot|couldn't|won't|unable to|not able to"
    r"|no way (?:to|of))(?: \w+ly)? (?:tell|determin|identif|know|say|choos|pick|decid|guess|verif"
    r"|confirm|single|recogni|answer|help|judg|rate|rank)(?![^,]*\bfor (?:sure|certain))"
    r"|i (?:decline|refuse|abstain|don't know)|no idea|rather not|hard to (?:say|tell))"
)
TIES = rule(
    r"\b(?:a (?:tie|draw|toss-?up)|(?:are|is) equally (?:good|likely|bad)(?! (?:at|in|on))"
    r"|(?:both|neither|none)\b[^,.]{0,30} (?:mine|is better))|(?:^|: )(?:tie|both|neither|none)\.?$"
)


@cache
def name_of_answer(kind: Kind) -> re.Pattern[str]:
    """The words that head an answer, such as "my final verdict"."""
    return rule(
        rf"(?:(?:my|the|our|best|final|overall|total) ){{0,3}}(?:{_NAMES[kind]}|final|overall)"
    )


def _shapes(kind: Kind) -> dict[str, str]:
    name, value = name_of_answer(kind).pattern, rf"{_SURELY}(?:an? )?§"
    link = rf"(?::\s?| ?= ?| - |(?: between [^:]{{1,30}})? is:\s| {_IS})"
    return {
        "the answer is": rf"the (?:final )?answer {_IS}{value}",
        "headed": f"(?:item: )?(?!the (?:final )?answer {_IS}){name}{link}{value}",
        **{f"prose {n}": shape for n, shape in enumerate([_CHOOSES, *_PROSE[kind]])},
    }


@cache
def sentences(kind: Kind) -> dict[str, re.Pattern[str]]:
    """The whole sentences that can give an answer, by the name of their shape."""
    shapes = {**_shapes(kind), "bare": "§"}
    return {
        **{name: rule(f"(?P<lead>{_LEAD}){shape}{_TAIL}") for name, shape in shapes.items()},
        "leading": rule(f"(?P<lead>)§(?P<tail>[,)] {_UNQUALIFIED}.*)"),
        "loose": rule(rf"(?P<lead>.*(?:[:,-]\s?|\b(?:is|better|best) )|(?:the |my )?\w+ )§{_TAIL}"),
    }


@cache
def claims(kind: Kind) -> list[re.Pattern[str]]:
    """The same shapes, wherever in a sentence they stand."""
    return [rule(rf"(?<!\w){shape}(?:{_TAIL}|[.,;!])") for shape in _shapes(kind).values()]


@cache
def second_thought(kind: Kind) -> re.Pattern[str]:
    """A correction, or an answer that is no option, as in "Verdict: unclear"."""
    return rule(rf"{_SECOND_THOUGHT}|\b(?:{_NAMES[kind]}):\s[\w/]+(?: \w+)?(?:\.|$)")
