"""What the name of one of self-rec-framework's folders of texts says."""

from __future__ import annotations

import re
from typing import NamedTuple

_FOLDER = re.compile(r"(.+?)(?:_temp_(\d+\.\d+))?(?:_(caps|typos)_(S[1-4]))?", re.DOTALL)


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
