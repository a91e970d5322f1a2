"""Loading models, and keeping a few of them."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import safe_open

from pytest_selfrec.core.errors import ModelUnavailable
from pytest_selfrec.providers.local import devices
from pytest_selfrec.providers.local.chat import Chat
from pytest_selfrec.providers.local.network import Network, Prefixes
from pytest_selfrec.providers.local.wire import Weights

T = TypeVar("T")

_MOST_MODELS = 3
_MOST_ADAPTERS = 8
_OWN_CODE_ONLY = {"use_kernels": False}
"""On a GPU, transformers would fetch compiled kernels from the hub and run them. That fails on a
machine with no network, and makes replies depend on code that no cache key names."""


@dataclass(frozen=True)
class Loaded:
    """A language model that is ready for use."""

    chat: Chat
    network: Network


@dataclass(frozen=True)
class _Family:
    """A model and its adapters, which share its weights."""

    base: Loaded
    adapted: dict[Weights, Loaded]


class Shelf:
    """The models in memory. The one that was used longest ago is the first to go."""

    def __init__(self) -> None:
        self.prefixes = Prefixes()
        self._models: dict[tuple[str, Weights], Any] = {}

    def clear(self) -> None:
        self.prefixes = Prefixes()
        self._models.clear()
        devices.release()

    def language_model(self, weights: Weights) -> Loaded:
        family = self._family(weights)
        if not weights.adapter:
            return family.base
        loaded = family.adapted.pop(weights, None) or _adapt(family.base, weights.adapter)
        family.adapted[weights] = loaded
        if len(family.adapted) > _MOST_ADAPTERS:
            del family.adapted[next(iter(family.adapted))]
        return loaded

    def base(self, weights: Weights) -> Loaded:
        """The model without its adapter."""
        return self._family(weights).base

    def encoder(self, weights: Weights) -> Any:
        return self._hold("encoder", weights, lambda: _load_encoder(weights))

    def _family(self, weights: Weights) -> _Family:
        plain = replace(weights, adapter=None, content=weights.content[:1])
        return self._hold("language", plain, lambda: _Family(_load(plain), {}))

    def _hold(self, kind: str, weights: Weights, load: Callable[[], T]) -> T:
        held: T | None = self._models.pop((kind, weights), None)
        if held is None:
            device = devices.choose(weights.device)
            while self._models and (
                len(self._models) >= _MOST_MODELS
                or devices.free_bytes(device) < 1.5 * _size(weights)
            ):
                del self._models[next(iter(self._models))]
                devices.release()
            held = load()
        self._models[kind, weights] = held
        return held


def _size(weights: Weights) -> float:
    """Roughly the bytes that a model will take, if its files hold 16 bits a weight."""
    from huggingface_hub import try_to_load_from_cache

    folder = Path(weights.source)
    if weights.revision:
        config = try_to_load_from_cache(weights.source, "config.json", revision=weights.revision)
        folder = Path(config).parent if isinstance(config, str) else folder
    stored = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
    return (stored or float("inf")) * (2 if weights.dtype == "float32" else 1)


def _cached_first(load: Callable[[bool], T], weights: Weights) -> T:
    """Load without the network if every file is here."""
    try:
        return load(True)
    except Exception as error:
        if weights.revision is None or devices.is_out_of_memory(error):
            raise
    return load(False)


def _load(weights: Weights) -> Loaded:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    def load(cached: bool) -> tuple[Any, Any, Any]:
        where = {"revision": weights.revision, "local_files_only": cached}
        tokenizer = AutoTokenizer.from_pretrained(weights.source, trust_remote_code=False, **where)
        if not tokenizer.chat_template:
            raise ModelUnavailable(
                f"{weights.source} has no chat template. Use its instruction-tuned version, "
                "or a folder that holds the model and a chat_template.jinja."
            )
        return tokenizer, *AutoModelForCausalLM.from_pretrained(
            weights.source,
            dtype=getattr(torch, weights.dtype),
            device_map=devices.choose(weights.device),
            output_loading_info=True,
            trust_remote_code=False,
            **_OWN_CODE_ONLY,
            **where,
        )

    tokenizer, module, report = _cached_first(load, weights)
    if missing := sorted(report["missing_keys"]):
        raise ModelUnavailable(
            f"{weights.source} has no weights for {missing[0]}, which would be random. "
            "Name a complete causal language model."
        )
    chat = Chat(tokenizer, module.generation_config.eos_token_id)
    return Loaded(chat, Network.of(module.eval().requires_grad_(False)))


def twin(module: Any) -> Any:
    """A copy whose layers can be wrapped and replaced, over the same stored weights."""
    shared = {id(p): torch.nn.Parameter(p.data, requires_grad=False) for p in module.parameters()}
    return copy.deepcopy(module, shared)


def is_plain_lora(folder: str) -> bool:
    """Whether an adapter only adds low-rank products, and so leaves the base's weights alone."""
    config = json.loads(Path(folder, "adapter_config.json").read_bytes())
    file = Path(folder, "adapter_model.safetensors")
    if config.get("init_lora_weights", True) not in (True, False, "gaussian") or not file.exists():
        return False
    with safe_open(file, "pt") as tensors:  # type: ignore[no-untyped-call,unused-ignore]
        names = tensors.keys()
    return all(name.endswith((".lora_A.weight", ".lora_B.weight")) for name in names)


def with_adapter(module: Any, folder: str, name: str = "default") -> Any:
    """A peft model over a copy of ``module``."""
    from peft import PeftConfig, get_peft_model

    config = PeftConfig.from_pretrained(folder)
    if config.peft_type != "LORA" or getattr(config, "alora_invocation_tokens", None):
        raise ModelUnavailable(f"{folder} is not an ordinary LoRA adapter. Name one that is.")
    config.inference_mode = True
    own = twin(module) if is_plain_lora(folder) else copy.deepcopy(module)
    adapted = get_peft_model(own, config, adapter_name=name)
    report = adapted.load_adapter(folder, name, torch_device=str(module.device))
    if unmatched := [*report.missing_keys, *report.unexpected_keys]:
        raise ModelUnavailable(
            f"The adapter {folder} does not fit its model, at {unmatched[0]}. "
            "Give the model that it was trained on."
        )
    return adapted.eval()


def _adapt(base: Loaded, folder: str) -> Loaded:
    module = with_adapter(base.network.module, folder).get_base_model()
    return Loaded(base.chat, replace(base.network, module=module))


def _load_encoder(weights: Weights) -> Any:
    from sentence_transformers import SentenceTransformer

    if weights.adapter:
        raise ModelUnavailable(f"{weights.source} cannot embed with an adapter. Take it out.")

    def load(cached: bool) -> Any:
        return SentenceTransformer(
            weights.source,
            revision=weights.revision,
            local_files_only=cached,
            device=str(devices.choose(weights.device)),
            model_kwargs={"dtype": getattr(torch, weights.dtype), **_OWN_CODE_ONLY},
        )

    return _cached_first(load, weights)
