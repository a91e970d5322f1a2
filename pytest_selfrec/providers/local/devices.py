"""Where models run, and how much room there is."""

from __future__ import annotations

import gc

import psutil  # type: ignore[import-untyped,unused-ignore]
import torch


def choose(name: str | None) -> torch.device:
    if name:
        return torch.device(name)
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def configure() -> None:
    """Turn off cuDNN's attention, which plans anew for each shape of pass, and ours all differ."""
    torch.backends.cuda.enable_cudnn_sdp(False)


def default_dtype(name: str | None) -> str:
    """float32, except on a CUDA GPU that computes in bfloat16 natively."""
    if not (name or "cuda").startswith("cuda") or not torch.cuda.is_available():
        return "float32"
    return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(torch.cuda.mem_get_info(device)[0] + idle)
    return int(psutil.virtual_memory().available)


def release() -> None:
    """Give back the memory of what has been dropped."""
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    elif torch.backends.mps.is_available():
        torch.mps.empty_cache()


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError)
        and any(words in str(error) for words in ("out of memory", "can't allocate memory"))
    )
