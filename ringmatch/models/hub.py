"""Where networks come from and where they run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from ringmatch.errors import InputError

SHIPPED_WEIGHTS = Path(__file__).parent / "weights"
CONFIG, WEIGHTS, TOKENIZER = "config.json", "*.safetensors", "tokenizer.json"


@cache
def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


@cache
def fast_dtype() -> torch.dtype:
    """bf16 only where the hardware multiplies it; emulated, it is slower than fp32."""
    if best_device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        wide = best_device().type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
        native = wide and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def keep_freed_memory() -> None:
    """Stop glibc from giving each layer's activations back to the system, which can halve speed.

    It keeps blocks as large as the largest that it has seen freed, up to 32 MiB (see mallopt).
    """
    torch.empty(32_000_000, dtype=torch.uint8)


@contextmanager
def loading(model_id: str) -> Iterator[None]:
    """Turn a failed download or load into one line."""
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"{model_id}: the model could not be downloaded or loaded ({cause}). "
            "Check its name and the connection to huggingface.co."
        ) from error


def model_file(model_id: str, name: str) -> str:
    """A model's file. One that is already downloaded is used without asking the hub."""
    with loading(model_id):
        downloaded = try_to_load_from_cache(model_id, name)
        return downloaded if isinstance(downloaded, str) else hf_hub_download(model_id, name)


def pretrained(load: Callable[..., Any], model_id: str, reads: str, **options: Any) -> Any:
    """Call a loader of transformers, on the model's folder if the file that it `reads` is there.

    Given an id, it asks the hub about every file, and with no connection waits for minutes.
    """
    with loading(model_id):
        config = None if Path(model_id).is_dir() else try_to_load_from_cache(model_id, CONFIG)
        if isinstance(config, str) and any(Path(config).parent.glob(reads)):
            with suppress(OSError, ValueError):  # the download was cut short
                return load(str(Path(config).parent), **options)
        return load(model_id, **options)
