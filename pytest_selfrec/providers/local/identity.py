"""What a local model is, found without loading it: its commit, its content and its dtype."""

from __future__ import annotations

import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import re
import sys
from pathlib import Path

from pytest_selfrec.core.errors import ModelUnavailable
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.seeds import digest
from pytest_selfrec.core.text import one_line

_DTYPES = ("float32", "bfloat16", "float16")
_LOADED = {".safetensors", ".bin", ".json", ".jinja", ".model", ".tiktoken", ".txt"}
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/nvmap")


def require(model: Model, *packages: str) -> None:
    """Say how to install the ``local`` extra, if one of its packages is missing."""
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise ModelUnavailable(
                f"{model.name}: local models need {package}, which is not installed. Run "
                'pip install ".[local]" in a clone of pytest-selfrec, or use --selfrec-offline '
                "for replies that are already recorded."
            )


def is_folder(model: Model) -> bool:
    return os.path.isabs(model.model)


def is_commit(revision: str | None) -> bool:
    return re.fullmatch("[0-9a-f]{40}", revision or "") is not None


def known_dtype(model: Model) -> str | None:
    """The dtype, unless it depends on a GPU that may be there."""
    if model.dtype is not None and model.dtype not in _DTYPES:
        raise ModelUnavailable(
            f"{model.name} has dtype {model.dtype!r}. Choose from: {', '.join(_DTYPES)}."
        )
    may_use_cuda = (model.device or "cuda").startswith("cuda") and _may_have_cuda()
    return model.dtype or (None if may_use_cuda else "float32")


def _may_have_cuda() -> bool:
    if sys.platform == "darwin" or importlib.metadata.version("torch").endswith("+cpu"):
        return False
    return sys.platform != "linux" or any(map(os.path.exists, _GPU_DEVICES))


def content(model: Model, folder: str, marker: str) -> str:
    """The hash of the files that loading may read. Notes and old checkpoints do not count."""
    root = Path(folder)
    try:
        if not (root / marker).is_file():
            raise ModelUnavailable(
                f"{model.name}: there is no {root / marker}. "
                "Name a folder that save_pretrained wrote."
            )
        # A sentence-transformers model keeps its pooling in numbered folders.
        paths = [*root.iterdir(), *root.glob("[0-9]*_*/*")]
        files = [path for path in paths if path.suffix in _LOADED and path.is_file()]
        return digest({path.relative_to(root).as_posix(): _hash(path) for path in files})
    except OSError as error:
        raise ModelUnavailable(
            f"{model.name}: cannot read {error.filename}: {error.strerror}. Check its rights."
        ) from None


def _hash(path: Path) -> str:
    stat = path.stat()
    return _hash_version(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@functools.cache
def _hash_version(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def commit(model: Model) -> str:
    """The hub commit that the model's revision names. The hub is asked only if the cache cannot."""
    if model.revision and is_commit(model.revision):
        return model.revision
    if cached := _file(model, "config.json"):
        return cached.parent.name
    from huggingface_hub import hf_hub_download

    try:
        return Path(
            hf_hub_download(model.model, "config.json", revision=model.revision)
        ).parent.name
    except Exception as error:
        raise ModelUnavailable(
            f"{model.name}: cannot get {model.model!r} from the Hugging Face hub "
            f"({one_line(str(error), 200)}). Check the id, the revision and the network, "
            "and set HF_TOKEN if the model is gated."
        ) from None


def _file(model: Model, name: str) -> Path | None:
    """One of the model's files, if it is on this machine."""
    if is_folder(model):
        path = Path(model.model, name)
        return path if path.is_file() else None
    from huggingface_hub import try_to_load_from_cache

    try:
        found = try_to_load_from_cache(model.model, name, revision=model.revision)
    except ValueError:  # Not a valid id, which asking the hub reports.
        return None
    return Path(found) if isinstance(found, str) else None


def can_think(model: Model) -> bool:
    """Whether the chat template has a place for reasoning. Until it is here, the entry says."""
    try:
        if path := _file(model, "chat_template.jinja"):
            return has_thinking(path.read_text("utf-8"))
        if path := _file(model, "tokenizer_config.json"):
            return has_thinking(str(json.loads(path.read_bytes())["chat_template"]))
    except (OSError, ValueError, LookupError, TypeError):
        pass  # Loading the model reports what is wrong with its files.
    return model.thinking


def has_thinking(template: str) -> bool:
    return "think>" in template
