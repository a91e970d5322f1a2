"""The filter that keeps secrets out of all that is shown or stored.

``redact`` is for messages. Every ``SelfrecError`` and every verdict's reason has passed it already.
A secret is known by its value, where the environment or a model's entry gives that, or else by its
place: in a URL, after ``Bearer`` or ``api_key=``, or behind a maker's prefix such as ``sk-``.
"""

from __future__ import annotations

import os
import re
from functools import lru_cache
from urllib.parse import quote, unquote

HIDDEN = "[key]"

_SHORTEST = 8
"""A shorter value, such as ``true``, would blank ordinary words."""
_TELLING_START = 12
"""So many of a secret's first characters show that a message quotes it, cut short."""
_SECRET_NAME = re.compile(
    r"(key|token|secret|pass(word|wd|phrase)?|credentials?|auth(orization)?|cookie|signature"
    r"|(?<![a-z])(sig|pat|pwd|code))(?![a-z])",
    re.IGNORECASE,
)
_A_PATH = re.compile(r"(~|\.{0,2})/[\w.-]*(/|$)|[A-Za-z]:\\")
_PUBLIC_PARAMETER = re.compile(r"(api[-_]?)?version|model|deployment|engine|region", re.IGNORECASE)

_USERINFO = re.compile(
    r"(?<=://)(?:[^\s/@:]{0,200}:(?!\d+/)\S{0,500}@"
    r"|[^\s/@:]{0,200}:\S{0,500}@(?=[\w-]+(?:\.\w|:\d))"
    r"|[^\s/]{1,500}@)"
)
"""A password may hold any character, so it runs to the last @. What reads as a port and a path is
one only before a host."""
_URL = re.compile(r"(?:://|(?<=\S)\?(?=[\w.-]+=))[^\s\"'<>]+")
"""A URL from its host on, or the query of one that is quoted in part."""
_PARAMETER = re.compile(r"(?<=[?&#])(?:([^=&?#]*)=)?([^&#]*[^&#.,:;)])")
_TOKEN_IN_PATH = re.compile(r"(?<=/)(?=[A-Za-z]*\d)[A-Za-z0-9]{24,}(?![\w.-])")
_LABELLED = re.compile(
    r"(\b(?:bearer|basic) "
    r"|(?:api[-_ ]?key|token|secret|password|authorization)[\"']? ?[:=] ?[\"']?)"
    r"(?=[\w.~+/=-]{0,200}\d)[\w.~+/=-]{7,}[\w=]",
    re.IGNORECASE | re.ASCII,
)
_PREFIXED = re.compile(
    r"(?<![\w-])(?:sk-|xai-|hf_|gsk_|fw_|tgp_|gh[pousr]_|AIza|AKIA|ASIA|ya29\.)"
    r"(?=[\w-]{0,200}[\dA-Z])[\w-]{16,}",
    re.ASCII,
)
_MASKED = re.compile(r"(?<![\w-])(?:[\w-]*(?:\*{3,}|•{3,})[\w-]*|[\w-]+(?:\.{3,}|…)[\w-]+)")
_WORD = re.compile(r"[\w*+/-]+")

_known: frozenset[str] = frozenset()


def redact(message: str, *keys: str | None) -> str:
    """A message with ``[key]`` in place of each secret. A second pass changes nothing.

    ``keys`` are those that the message's author was sent. It may quote them masked, or any piece.
    """
    remember_environment()
    sent = [key for key in keys if key]
    for key in sorted(sent, key=len, reverse=True):
        # A stand-in such as "x" would otherwise blank every word that holds it.
        whole = re.escape(key) if len(key) >= _SHORTEST else rf"(?<!\w){re.escape(key)}(?!\w)"
        message = re.sub(whole, HIDDEN, message)
    for secret in _longest_first(_known):
        message = message.replace(secret, HIDDEN)
        if len(secret) > _TELLING_START and secret[:_TELLING_START] in message:
            message = re.sub(rf"{re.escape(secret[:_TELLING_START])}[\w-]*", HIDDEN, message)
    message = _URL.sub(_redacted_url, _USERINFO.sub("", message))
    message = _PREFIXED.sub(HIDDEN, _LABELLED.sub(rf"\1{HIDDEN}", message))
    if not sent:
        return message
    pieces = {piece for key in sent for piece in _pieces_of(key)}
    message = _MASKED.sub(HIDDEN, message)
    return _WORD.sub(lambda word: HIDDEN if pieces & _pieces_of(word[0]) else word[0], message)


def redact_reply(reply: str) -> str:
    """A judge's reply less the secrets that are known by value.

    A reply is data, so its URLs stay, as does a plain word that happens to be a password.
    """
    for secret in _longest_first(_known):
        if secret in reply and not (secret.isalpha() and len(secret) <= _TELLING_START):
            reply = reply.replace(secret, HIDDEN)
    return reply


def public_url(url: str) -> str:
    """A URL that may be stored and used again: it has no user, password or secret parameter."""
    address, _, query = _USERINFO.sub("", url).partition("?")
    kept = [part for part in query.split("&") if part and not _secret_parameters(f"?{part}")]
    return f"{address}?{'&'.join(kept)}" if kept else address


def secrets_in(url: str) -> list[str]:
    """A URL's password and secret parameters, as written and as a server reads them."""
    found = _secret_parameters(_USERINFO.sub("", url))
    if userinfo := _USERINFO.search(url):
        found.append(userinfo[0].removesuffix("@").split(":", 1)[-1])
    return list(dict.fromkeys(filter(None, [*found, *map(unquote, found)])))


def remember(*secrets: str | None) -> None:
    """Keep these values out of all that this process redacts from now on."""
    global _known
    new = {secret for secret in secrets if secret and len(secret) >= _SHORTEST} - _known
    if new:
        # Quoting comes first: another thread may add a secret meanwhile, which must stay.
        new |= {quote(secret, safe="", errors="replace") for secret in new}
        _known |= new


def remember_environment() -> None:
    """Remember the variables whose names say that they are secret, and those URLs' passwords."""
    for name, value in variables().items():
        remember(*_secrets_of_variable(name, value.strip()))


@lru_cache(maxsize=1024)
def _secrets_of_variable(name: str, value: str) -> list[str]:
    if name.lower().endswith("_proxy") and "://" not in value:
        value = f"http://{value}"
    if re.match(r"[\w+]+://", value):
        return secrets_in(value)
    if _SECRET_NAME.search(name) and not _A_PATH.match(value):
        return [value]
    return []


def _is_secret(name: str | None, value: str) -> bool:
    """Whether a URL's parameter may be one. Gateways call a key anything, so few are trusted."""
    if _PUBLIC_PARAMETER.fullmatch(name or ""):
        return False
    return len(value) >= _SHORTEST or bool(_SECRET_NAME.search(name or ""))


def _secret_parameters(url: str) -> list[str]:
    return [value for name, value in _PARAMETER.findall(url) if _is_secret(name, value)]


def _redacted_url(url: re.Match[str]) -> str:
    def hide(parameter: re.Match[str]) -> str:
        name, value = parameter.groups()
        return (
            parameter[0].removesuffix(value) + HIDDEN if _is_secret(name, value) else parameter[0]
        )

    address, mark, query = url[0].partition("?")
    if address.startswith("://"):
        address = _TOKEN_IN_PATH.sub(HIDDEN, address)
    return address + _PARAMETER.sub(hide, mark + query)


@lru_cache(maxsize=1)
def _longest_first(secrets: frozenset[str]) -> list[str]:
    return sorted(secrets, key=len, reverse=True)


def _pieces_of(text: str) -> set[str]:
    return {text[i : i + _SHORTEST] for i in range(len(text) - _SHORTEST + 1)}


def variables() -> dict[str, str]:
    """A copy of the variables. ``os.environ.copy`` fails if a thread removes one meanwhile."""
    found = {name: os.environ.get(name) for name in os.environ}
    return {name: value for name, value in found.items() if value is not None}
