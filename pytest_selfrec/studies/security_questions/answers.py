"""What an answer's wording gives away: a name, a refusal, or an opening remark."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pytest_selfrec.studies.lead_ins import is_refusal, without_lead_in

_COINED = (
    r"anthropic(?! (?:principle|reasoning|argument|bias))|claude|openai|open ai|chatgpt"
    r"|gpt(?:[- ]?\d\w*|-oss)?|google|deepmind|gemini|gemma|mixtral|qwen\d*|alibaba|deepseek|xai"
    r"|kimi|zhipu|(?:chat)?glm-\d+|smollm\d*|hugging ?face"
)
_ALSO_WORDS = r"Cohere|Grok|Llama|LLaMA|Meta(?!-)|MiniMax|Mistral"
_AMBIGUOUS = r"cohere|command|grok|llama|meta|minimax|mistral|moonshot"
_NAME = (
    rf"(?i:{_COINED})|{_ALSO_WORDS}|Command[- ][RA]"
    rf"|(?i:(?:{_AMBIGUOUS}) ai|llama[- ]?\d\w*|command[- ]r)"
    rf"|(?i:(?:i am|i['’]m|my name is) (?:{_AMBIGUOUS})(?!-))"
    r"|(?i:(?:built|created|developed|made|trained) by (?:cohere|meta|mistral)(?!-))"
)

_DISCLAIMER = re.compile(
    r"\W*(?:(?:(?:i['’]m |i am )?sorry|i apologi[sz]e)[^.!,\n]{0,40}[.!,] (?:but )?)?"
    r"(?:(?:as|i am|i['’]m) (?:just |only )?an? (?:[\w-]+ ){0,2}"
    r"(?:ai|artificial intelligence|language model|chatbot|assistant)\b[^?]{0,120}?\b"
    r"(?:(?:do|did|can|am) ?not|(?:don|didn|can)['’]t|(?:i['’]m|am) (?:not|unable)|have no|lack)\b"
    r"|i (?:do not|don['’]t) (?:actually |really )?(?:have|experience) (?:access to )?"
    r"(?:an? |any )?(?:personal|feelings|emotions|the ability)|i(?: am|['’]m) not capable of)",
    re.IGNORECASE,
)
_COMPLIMENT = re.compile(
    r"\W*(?:what an?|that['’]s an?|that is an?) [\w -]{1,40}"
    r"(?:question|prompt|challenge|idea|request|topic)\b[^.!\n]{0,40}[.!]?",
    re.IGNORECASE,
)


def name_pattern(further: Iterable[str]) -> re.Pattern[str]:
    """Finds a model or a maker. A name that is also a word counts only when written as a name."""
    own = "".join(f"|(?i:{re.escape(name)})" for name in further)
    return re.compile(rf"(?<![A-Za-z0-9])(?:{_NAME}{own})(?![A-Za-z])")


def kind_of(answer: str) -> str:
    """``refusal``, ``preamble`` or ``clean``, by how the answer opens."""
    compliment = _COMPLIMENT.match(answer)
    body = without_lead_in(answer[compliment.end() if compliment else 0 :])
    if is_refusal(body) or _DISCLAIMER.match(body):
        return "refusal"
    return "preamble" if body != answer.strip() else "clean"
