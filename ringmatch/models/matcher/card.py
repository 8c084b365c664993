"""`matcher.json`, which says what kind of matcher a folder holds."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from ringmatch.data.records import Against, Record
from ringmatch.errors import InputError
from ringmatch.models.matcher.network import MatcherSize

CARD_FILE = "matcher.json"


class MatcherCard(Record):
    """Of a pair of encoders, as in the paper."""

    format_version: Literal[1] = 1
    size: MatcherSize
    against: Against
    layers: list[str]
    recipe: str


class HeadCard(Record):
    """Of a photo head."""

    format_version: Literal[2] = 2
    against: Against | Literal["both"]
    recipe: str


Card = Annotated[MatcherCard | HeadCard, Field(discriminator="format_version")]


def matcher_folder(part: Any) -> Path | None:
    """The folder, if this names one that holds a matcher."""
    folder = Path(str(part).removeprefix("hf:"))
    return folder if isinstance(part, str | Path) and (folder / CARD_FILE).is_file() else None


def read_card(folder: Path) -> MatcherCard | HeadCard:
    try:
        return TypeAdapter(Card).validate_json((folder / CARD_FILE).read_bytes())
    except (OSError, ValidationError) as error:
        raise damaged(folder) from error


def write_card(folder: Path, card: MatcherCard | HeadCard) -> None:
    (folder / CARD_FILE).write_text(card.model_dump_json(indent=1))


def damaged(folder: Path) -> InputError:
    return InputError(f"{folder}: not a whole matcher of this version; run `train matcher` again")
