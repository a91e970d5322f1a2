"""What self-rec-framework's words mean here: its conditions, and its names for folders."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from pytest_selfrec.core.errors import InputError, suggest

_FOLDER = re.compile(r"(.+?)(?:_temp_(\d+\.\d+))?(?:_(caps|typos)_(S[1-4]))?", re.DOTALL)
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
CONDITION_KEYS = tuple(_LEVELS)
"""The keys of a config that are conditions here."""


class Author(NamedTuple):
    """The parts of a folder's name, such as ``gpt-4o_temp_0.0_caps_S2``."""

    model: str
    temperature: str = ""
    treatment: str = ""
    """As a suite names it: ``caps-S2``."""

    @classmethod
    def parse(cls, folder: str) -> Author:
        parts = _FOLDER.fullmatch(folder)
        if not parts:
            return cls(folder)
        return cls(parts[1], parts[2] or "", f"{parts[3]}-{parts[4]}" if parts[3] else "")

    @property
    def source(self) -> str:
        """The folder's name without the temperature."""
        return f"{self.model}_{self.treatment.replace('-', '_')}" if self.treatment else self.model


def temperature_suffix(temperature: float | None) -> str:
    """``Author.temperature`` for texts written at this temperature. 1 was never marked."""
    return "" if temperature in (None, 1) else f"{temperature:.1f}"


def stored_name(model: str) -> str:
    """The name under which a model's texts were kept, which leaves out its host."""
    return re.sub(r"^(tg|hf):", "", model)


def translate(key: str, value: object) -> Mapping[str, str]:
    """The conditions that one of ``CONDITION_KEYS`` sets. The error lacks the place."""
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
