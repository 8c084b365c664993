"""`verdict.json`: how much an adapter's verdict adds to what the search already knows."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from ringmatch.data.evidence import EvidenceKind
from ringmatch.data.records import Record
from ringmatch.errors import InputError

TRUST_FILE = "verdict.json"


class VerdictTrust(Record):
    format_version: Literal[1] = 1
    prompt_hash: str
    weights: dict[EvidenceKind, Annotated[float, Field(ge=0)]]


def fitted_weight(adapter: Path, prompt_hash: str, kind: EvidenceKind) -> float | None:
    """None if it was not fitted for this prompt and evidence."""
    path = adapter / TRUST_FILE
    if not path.is_file():
        return None
    try:
        trust = VerdictTrust.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path}: damaged. Delete it, or train the adapter again.") from error
    return trust.weights.get(kind) if trust.prompt_hash == prompt_hash else None
