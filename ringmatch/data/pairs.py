"""Folders of hard pairs: the true place against a look-alike, with all their evidence.

pairs.json          the format's version, and the settings of the search
cases/<hash>.json   one photo's pairs, written last, so that a killed build resumes
files/<hash>.*      images and rings, named by their content and so stored once
"""

import hashlib
import io
from collections import defaultdict
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from PIL import Image
from pydantic import Field, ValidationError

from ringmatch.data.evidence import CandidateEvidence, Evidence
from ringmatch.data.files import replacing, writing
from ringmatch.data.records import Against, Record
from ringmatch.errors import InputError
from ringmatch.geo.ring import Ring

Split = Literal["train", "test"]
Origin = Literal["top_two", "shortlist", "truth_added"]
FileName = Annotated[str, Field(pattern=r"^[0-9a-f]+\.(jpg|npy)$")]

HEADER = "pairs.json"
JPEG_QUALITY = 92


class Header(Record):
    format_version: Literal[1, 2] = 2  # 2 added rings' doubts and streets, and `against`
    settings: dict[str, Any]


class PairCandidate(Record):
    patch: FileName
    ring: FileName
    heading_deg: float
    mark_px: tuple[float, float]
    score: float = Field(description="The search's log-score; only differences matter")
    error_m: float = Field(description="The distance from the true position")


class Pair(Record):
    """Two candidates in random order, of which `answer` indexes the true one."""

    id: str
    case: str
    place: str
    split: Split
    synthetic: bool
    origin: Origin = Field(
        description="The search's best two, two of its shortlist, or one and the added truth"
    )
    answer: Literal[0, 1]
    photo: FileName
    ground_ring: FileName
    region: FileName
    candidates: tuple[PairCandidate, PairCandidate]
    against: Against | None = None

    @property
    def fingerprint(self) -> str:
        """Changes with any of the pair's evidence."""
        return _digest(self.model_dump_json(exclude_none=True).encode())


class CasePairs(Record):
    pairs: list[Pair]
    photo_digest: str | None = None

    def is_about_photo_of(self, other: CasePairs) -> bool:
        """Without both digests, the photo stored with the pairs tells."""
        if self.photo_digest and other.photo_digest:
            return self.photo_digest == other.photo_digest
        return bool({pair.photo for pair in self.pairs} & {pair.photo for pair in other.pairs})


@dataclass(frozen=True)
class PairFolder:
    path: Path

    def pairs(self, split: Split | None = None) -> list[Pair]:
        """Every pair, or one split's, in the order of their ids. No image is read."""
        self.settings()
        pairs = [
            pair
            for path in self.path.glob("cases/*.json")
            for pair in _read(path, CasePairs).pairs
            if split in (None, pair.split)
        ]
        if not pairs:
            kind = f"{split} pairs" if split else "pairs"
            raise InputError(f"{self.path}: it holds no {kind}. Run `ringmatch build pairs`.")
        return sorted(pairs, key=lambda pair: pair.id)

    def evidence(self, pair: Pair) -> Evidence:
        try:
            candidates = tuple(
                CandidateEvidence(
                    self._image(each.patch), self._ring(each.ring), each.heading_deg, each.mark_px
                )
                for each in pair.candidates
            )
            photo, region = self._image(pair.photo), self._image(pair.region)
            return Evidence(photo, self._ring(pair.ground_ring), region.copy, candidates)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"{self.path}: a file of pair {pair.id} is unreadable ({error}). Build it again."
            ) from error

    def settings(self) -> dict[str, Any]:
        if not (self.path / HEADER).is_file():
            raise InputError(
                f"{self.path}: not a folder of pairs. Make one with `ringmatch build pairs`."
            )
        return _read(self.path / HEADER, Header).settings

    def start(self, settings: dict[str, Any]) -> None:
        """Create the folder, or check that more pairs would be built as its others were."""
        if not (self.path / HEADER).exists():
            _write(self.path / HEADER, Header(settings=settings).model_dump_json(indent=2).encode())
        elif self.settings() != settings:
            raise InputError(
                f"{self.path}: its pairs were built with other settings. Name another folder."
            )

    def case(self, key: str) -> CasePairs | None:
        path = self._case_path(key)
        return _read(path, CasePairs) if path.exists() else None

    def add_case(self, key: str, pairs: list[Pair], photo_digest: str | None = None) -> None:
        stored = CasePairs(pairs=pairs, photo_digest=photo_digest)
        _write(self._case_path(key), stored.model_dump_json().encode())

    def case_files(self) -> dict[str, list[Path]]:
        """By the case's id. Two manifests may use one id for different photos."""
        files = defaultdict[str, list[Path]](list)
        for path in self.path.glob("cases/*.json"):
            for case_id in {pair.case for pair in _read(path, CasePairs).pairs}:
                files[case_id].append(path)
        return files

    def drop_stale(self, key: str, photo_digest: str, files: list[Path]) -> None:
        """Remove those of a case's `files` that hold its photo under another key."""
        current = self.case(key) or CasePairs(pairs=[], photo_digest=photo_digest)
        for path in files:
            is_other = path != self._case_path(key) and path.exists()
            if is_other and _read(path, CasePairs).is_about_photo_of(current):
                with writing(path):
                    path.unlink()

    def store(self, item: Image.Image | Ring) -> str:
        """Keep an image or a ring, and return its name for a Pair."""
        content = io.BytesIO()
        if isinstance(item, Ring):
            rows = [each for each in astuple(item) if each is not None]
            np.save(content, np.array(rows, np.float32))
        else:
            item.convert("RGB").save(content, "JPEG", quality=JPEG_QUALITY, subsampling=0)
        name = _digest(content.getvalue()) + (".npy" if isinstance(item, Ring) else ".jpg")
        if not (self.path / "files" / name).exists():
            _write(self.path / "files" / name, content.getvalue())
        return name

    def _case_path(self, key: str) -> Path:
        return self.path / "cases" / f"{_digest(key.encode())}.json"

    def _image(self, name: str) -> Image.Image:
        with Image.open(self.path / "files" / name) as image:
            return image.convert("RGB")

    def _ring(self, name: str) -> Ring:
        return Ring(*np.atleast_2d(np.load(self.path / "files" / name)))


def split_of(place: str, test_fraction: float) -> Split:
    """Decided by the place's name alone, so that separate builds agree."""
    return "test" if int(_digest(place.encode())[:8], 16) / 16**8 < test_fraction else "train"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _write(path: Path, content: bytes) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, binary=True) as file:
        file.write(content)


def _read[Stored: Record](path: Path, kind: type[Stored]) -> Stored:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(
            f"{path}: damaged, or from another version of ringmatch. Build the pairs again."
        ) from error
