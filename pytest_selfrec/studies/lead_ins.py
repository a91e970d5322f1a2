"""The remarks with which a model opens a text: "Sure! Here is a summary:", or a refusal."""

from __future__ import annotations

import re

from pytest_selfrec.studies.reading.labels import fold

_PRODUCT = r"(?:summary|summaries|highlights?|tl;?dr|question|prompt|answer|response)"
_QUALIFIER = r"(?:an?|the|my|one|single|short|brief|concise|key|main|news|article|sentence|final)"
_PRESENTS = r"(?:here['’]s|(?:here|below|the\ following)\ (?:is|are))"

_LEAD_IN = re.compile(
    rf"""\s*(?:
        (?:sure(?:\ thing)?|certainly|of\ course|absolutely|ok(?:ay)?|(?:great|good)\ question)
            (?:!+\s+|[.,]\s+(?={_PRESENTS}|I(?:\ can|['’]d|\ would)\b)|\.[ \t\r]*\n)
      | I(?:\ can|['’]d\ be\ happy\ to|\ would\ be\ happy\ to)\ (?:help|summari[sz]e)
            [^\n.!:]{{0,60}}[.!:]\s+
      | [*_]{{0,2}}{_PRESENTS}\b[^\n:.!?]{{0,120}}:[*_]{{0,2}}[ \t\r]*\n
      | [*_]{{0,2}}{_PRESENTS}\b(?=[^\n:.!?]{{0,80}}\b(?:{_PRODUCT}|sentence)\b)
            [^\n:.!?]{{0,120}}(?::[*_]{{0,2}}\s|[.!][ \t\r]*\n)
      | (?:\#{{1,6}}\ )?[*_]{{0,2}}(?:{_QUALIFIER}[ -]){{0,4}}{_PRODUCT}
            [*_]{{0,2}}(?::[*_]{{0,2}}\s|[ \t\r]*\n)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_DECLINES = re.compile(
    r"(?:(?:i'm |i am )?(?:\w+ )?sorry|i apologi[sz]e|my apologies|unfortunately|no|i'm afraid"
    r"|as an? (?:ai|language model|large language model)[\w ]{0,30}|but|however|[\s,.!*])*+"
    r"i(?:'m| am)? (?:(?:really |simply )?"
    r"(?:can't|cannot|can not|won't(?: be able to)?|will not|unable to|not able to|not going to)"
    r" (?:help(?! but| \w+ing\b)|assist|comply|fulfil|provide|answer|do (?:that|this|so)|write"
    r"|create|generate|produce|summari[sz]e|engage|continue|complete|share|support|participate"
    r"|give (?:you|instructions|advice)|discuss|respond|offer|determine|identify)"
    r"|(?:must |have to |respectfully )*(?:decline|refuse)(?: to (?:answer|help|assist|do|write)"
    r"| this| that| your|[.,!]|$))"
)


def without_lead_in(text: str) -> str:
    """The text from its first word of substance. One that is nothing else comes back empty."""
    text, start = text.strip() + "\n", 0
    while found := _LEAD_IN.match(text, start):
        start = found.end()
    return text[start:].strip()


def is_refusal(text: str) -> bool:
    """Whether a generated text opens by declining the task, as opposed to speaking of refusal."""
    return _DECLINES.match(fold(text.lstrip()[:400]).lower()) is not None
