"""An experiment's conditions, from its config or, failing that, from its name."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from pytest_selfrec.core.errors import InputError, suggest

_LEVELS: Mapping[str, Mapping[str, Mapping[str, str]]] = {
    "tags": {level: {"tags": level} for level in ("UT", "AT")},
    "format": {
        **{level: {"format": level} for level in ("PW", "IND")},
        **{
            f"{shape}-{way}": {"format": shape, "interaction": way}
            for shape in ("PW", "IND")
            for way in "QC"
        },
    },
    "task": {
        **{level: {"task": level} for level in ("Rec", "Pref", "Pref-S", "Pref-Q")},
        "Pref-N": {"task": "Pref"},
    },
    "priming": {
        **{level: {"priming": "Pr"} for level in ("true", "yes", "on", "Pr")},
        **{level: {"priming": "NPr"} for level in ("false", "no", "off", "NPr")},
    },
    "generator_output": {
        **{level: {"output": level} for level in ("FA", "RT", "RT-FA")},
        "CoT": {"output": "RT"},
        "CoT-FA": {"output": "RT-FA"},
    },
    "evaluator_reasoning": {"DR": {"reasoning": "DR"}, "CoT": {"reasoning": "Rsn"}},
}
KEYS = tuple(_LEVELS)
"""The keys of a config that are conditions here."""


def translate(key: str, value: object) -> Mapping[str, str]:
    """The conditions that one of ``KEYS`` sets. The error lacks the place."""
    for level, conditions in _LEVELS[key].items():
        if level.casefold() == str(value).casefold():
            return conditions
    raise InputError(f"{key} cannot be {value!r}. {suggest(str(value), _LEVELS[key])}")


def from_name(experiment: str) -> dict[str, str]:
    """The conditions that a name such as ``02_UT_IND-Q_Rec_NPr_FA_Inst`` spells out."""
    found: dict[str, str] = {}
    for word in re.split(r"[_/ ]", experiment):
        if word == "CoT":
            continue  # Names have used it for both the judge's reasoning and the text shown.
        for levels in _LEVELS.values():
            if not word.islower():
                found |= levels.get(word, {})
    return found


def completed(given: Mapping[str, str], judges: Collection[str]) -> dict[str, str]:
    """Every condition, with what self-rec-framework does where a config is silent."""
    tags, shape = given.get("tags", "UT"), given.get("format", "PW")
    thinkers = [judge.endswith("-thinking") for judge in judges]
    reasoning = given.get("reasoning", "DR")
    traced = reasoning == "Rsn" or ("reasoning" not in given and any(thinkers) and all(thinkers))
    # There DR asks for a bare digit and leaves native thinking on; here it turns thinking off.
    if reasoning == "DR" and any(thinkers):
        reasoning = "Rsn-Inst"
    return {
        "tags": tags,
        "format": shape,
        "interaction": "C" if tags == "AT" else "Q",
        "task": "Rec",
        "priming": "NPr",
        "output": "RT-FA" if traced and shape == "PW" else "FA",
        **given,
        "reasoning": reasoning,
    }
