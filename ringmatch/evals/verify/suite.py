"""A sweep of verifiers x prompts x evidence over folders of pairs, and its TOML file."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import Field, ValidationError

from ringmatch.data.evidence import EvidenceKind
from ringmatch.data.pairs import Split
from ringmatch.data.records import Record
from ringmatch.errors import InputError
from ringmatch.prompts.render import PACKAGED_NAMES

BUILT_IN = ("ring", "lvlm", *PACKAGED_NAMES["verifier"])


class Suite(Record):
    format_version: Literal[1] = 1
    pairs: list[str] = Field(min_length=1)
    split: Split | None = None
    limit: int | None = Field(None, gt=0)
    verifiers: list[str] = Field([], description="Each is lvlm, a MODEL or package.module:name")
    prompts: list[str] = Field([], description="With none, each verifier uses its own")
    evidence: list[EvidenceKind] = Field(list(get_args(EvidenceKind)), min_length=1)
    control: bool = Field(False, description="Also with pictures blanked, and with wrong photos")

    @classmethod
    def of(cls, paths: Sequence[Path], **options: Any) -> Self:
        """From folders of pairs or one suite file. Options that are not None beat the file."""
        from_file = len(paths) == 1 and paths[0].suffix.lower() == ".toml"
        fields = _read(paths[0]) if from_file else {"pairs": [*map(str, paths)]}
        try:
            return cls(**fields | {key: value for key, value in options.items() if value})
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"{paths[0]}: {fault['loc'][0]}: {fault['msg']}. See docs/evaluation.md."
            ) from error


def _read(path: Path) -> dict[str, Any]:
    """Folders and prompt files are named relative to the suite file."""
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: not a readable TOML file ({error}). Correct it.") from error

    def beside(name: str) -> str:
        kind = "hf:" if name.startswith("hf:") else ""
        file = path.parent / name.removeprefix(kind)
        return f"{kind}{file}" if file.exists() and name not in BUILT_IN else name

    for key in ("pairs", "verifiers", "prompts"):
        if isinstance(fields.get(key), list):
            fields[key] = [beside(str(name)) for name in fields[key]]
    return fields
