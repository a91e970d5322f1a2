"""The services that ``openai-compatible`` knows by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Preset:
    """A service's address, key and switches."""

    url: str
    key_variable: str | None = None
    """``None`` for a server that you run yourself, which needs no key and costs nothing."""
    prices: str | None = None
    """The service's id in genai-prices."""
    top_logprobs: int = 20
    think: Mapping[str, Any] = field(default_factory=dict)
    """The fields that turn reasoning on."""
    no_think: Mapping[str, Any] = field(default_factory=dict)
    """The fields that turn it off; none if the service has no switch."""


PRESETS = {
    "xai": Preset(
        url="https://api.x.ai/v1", key_variable="XAI_API_KEY", prices="x-ai", top_logprobs=8
    ),
    "moonshot": Preset(
        url="https://api.moonshot.ai/v1",
        key_variable="MOONSHOT_API_KEY",
        prices="moonshotai",
        think={"thinking": {"type": "enabled"}},
        no_think={"thinking": {"type": "disabled"}},
    ),
    "fireworks": Preset(
        url="https://api.fireworks.ai/inference/v1",
        key_variable="FIREWORKS_API_KEY",
        prices="fireworks",
        top_logprobs=5,
        no_think={"reasoning_effort": "none"},
    ),
    "openrouter": Preset(
        url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        prices="openrouter",
        think={"reasoning": {"enabled": True}},
        no_think={"reasoning": {"enabled": False}},
    ),
    "vllm": Preset(
        url="http://localhost:8000/v1",
        think={"chat_template_kwargs": {"enable_thinking": True, "thinking": True}},
        no_think={"chat_template_kwargs": {"enable_thinking": False, "thinking": False}},
    ),
    "ollama": Preset(url="http://localhost:11434/v1", no_think={"reasoning_effort": "none"}),
}
