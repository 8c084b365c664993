"""Where networks come from."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

from ringmatch.errors import InputError, first_line

SHIPPED_WEIGHTS = Path(__file__).parent / "weights"
CONFIG, WEIGHTS, TOKENIZER = "config.json", "*.safetensors", "tokenizer.json"
LONGEST_WAIT_S = 86_400
# The shipped weights were fitted on these very commits. Any other model follows its main branch.
PINNED_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "Intel/zoedepth-nyu-kitti": "f364d4c7936e91f465abba182208dd68142bf0ca",
    "HuggingFaceTB/SmolVLM-256M-Instruct": "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
}


@contextmanager
def loading(model_id: str) -> Iterator[None]:
    """Turn a failed download or load into one line."""
    # Mirrors set this huge to mean "never", which overflows the hub client's wait for a socket.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT_S)
    try:
        yield
    except Exception as error:  # the hub's transports and the file readers share no base class
        raise InputError(
            f"{model_id}: the model could not be downloaded or loaded ({first_line(error)}). "
            "Check its name and the connection to huggingface.co, and try again."
        ) from error


def model_file(model_id: str, name: str) -> str:
    """A model's file. One that is already downloaded is used without asking the hub."""
    if Path(model_id).is_dir():
        if not Path(model_id, name).is_file():
            raise InputError(f"{model_id}: the folder has no {name}; give a whole model")
        return str(Path(model_id, name))
    with loading(model_id):
        revision = PINNED_REVISIONS.get(model_id)
        return _downloaded(model_id, name) or hf_hub_download(model_id, name, revision=revision)


def pretrained(load: Callable[..., Any], model_id: str, reads: str, **options: Any) -> Any:
    """Call a loader of transformers, on the model's folder if the file that it `reads` is there.

    Given an id, it asks the hub about every file, and with no connection waits for minutes.
    """
    options.setdefault("revision", PINNED_REVISIONS.get(model_id, "main"))
    with loading(model_id):
        config = None if Path(model_id).is_dir() else _downloaded(model_id, CONFIG)
        if config and any(Path(config).parent.glob(reads)):
            with suppress(OSError, ValueError):  # the download was cut short
                return load(str(Path(config).parent), **options)
        return load(model_id, **options)


def _downloaded(model_id: str, name: str) -> str | None:
    path = try_to_load_from_cache(model_id, name, revision=PINNED_REVISIONS.get(model_id))
    return path if isinstance(path, str) else None
