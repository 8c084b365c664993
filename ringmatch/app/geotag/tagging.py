"""One photo's bytes with a placement written in, or with its original tags put back."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from ringmatch.app.geotag.exiftool import PhotoFile
from ringmatch.app.geotag.new_tags import CHANGEABLE, new_tags
from ringmatch.app.geotag.placements import Placement
from ringmatch.errors import InputError
from ringmatch.geo.geotag_record import (
    FOUND_METHOD,
    SAME_POSITION_DEG,
    GeotagRecord,
    TaggedPose,
    TagValues,
)
from ringmatch.geo.photo import read_photo
from ringmatch.geo.tags import number

RECORD = "XMP-ringmatch:Record"
TOOLKIT = "XMP-x:XMPToolkit"
WARNING = "ExifTool:Warning"


@dataclass(frozen=True)
class TaggedFile:
    """A photo, the tags that geotag may change, and its record if geotag has changed them."""

    file: PhotoFile
    tags: dict[str, str]
    record: GeotagRecord | None

    @classmethod
    def read(cls, path: Path) -> Self:
        file = PhotoFile.read(path)
        tags = file.tags([*CHANGEABLE, RECORD, TOOLKIT, WARNING])
        if RECORD not in tags:
            return cls(file, tags, None)
        try:
            record = GeotagRecord.model_validate_json(tags[RECORD])
        except ValidationError:
            record = None
        # The names become ExifTool's arguments, and a photo may come from anyone.
        if not record or not {*record.original_tags, *record.written_tags} <= {*CHANGEABLE}:
            raise InputError(
                f"{path}: its record of the original tags is damaged, or from a newer ringmatch; "
                "it is left alone"
            )
        return cls(file, tags, record)

    @property
    def is_marked(self) -> bool:
        """Whether geotag wrote it. Its first release kept no record."""
        return bool(self.record) or self.tags.get("GPS:GPSProcessingMethod") == FOUND_METHOD

    @property
    def has_damaged_xmp(self) -> bool:
        """ExifTool drops what it cannot parse."""
        return "XMP format error" in self.tags.get(WARNING, "")

    def tagged(self, placement: Placement) -> bytes:
        """However often a photo is tagged, its record keeps the first tags."""
        photo, earlier = read_photo(self.file.path), self._intact_record()
        restored = earlier.original_tags if earlier else {}
        original = {**self.tags, **restored}
        written = new_tags(placement, photo.lens, original)
        record = GeotagRecord(
            original=earlier.original if earlier else TaggedPose.of(photo),
            written=TaggedPose(**placement.model_dump(include={"lat", "lon", "heading_deg"})),
            original_tags={name: original.get(name) for name in written},
            written_tags=written,
        )
        return self._with_record(record)

    def restored(self) -> bytes:
        record = self._intact_record()
        if not record:
            raise InputError(
                f"{self.file.path}: was tagged by an earlier ringmatch, which kept no original tags"
            )
        return self.file.with_tags({**record.original_tags, RECORD: None, **self._toolkit})

    def is_untouched_copy_of(self, source: TaggedFile) -> bool:
        """Whether tagging `source` as this file was tagged gives exactly this file."""
        if self.record:
            return source._with_record(self.record) == self.file.content
        # The first release wrote only tags that its copies still show.
        changed: TagValues = {
            name: self.tags[name]
            for name in CHANGEABLE
            if name in self.tags and self.tags[name] != source.tags.get(name)
        }
        return self.is_marked and source.file.with_tags(changed) == self.file.content

    def _with_record(self, record: GeotagRecord) -> bytes:
        restored = self.record.original_tags if self.record else {}
        values = restored | record.written_tags | {RECORD: record.model_dump_json()}
        return self.file.with_tags(values | self._toolkit)

    @property
    def _toolkit(self) -> TagValues:
        """Or else ExifTool would write its own version here."""
        return {TOOLKIT: self.tags.get(TOOLKIT)}

    def _intact_record(self) -> GeotagRecord | None:
        """Refuses a photo in which somebody has since changed what geotag wrote."""
        for name, written in self.record.written_tags.items() if self.record else ():
            if not _is_same_value(self.tags.get(name), written):
                raise InputError(
                    f"{self.file.path}: its {name} was changed after geotag wrote it, so it is "
                    "left alone"
                )
        return self.record


def _is_same_value(one: str | None, other: str | None) -> bool:
    first, second = number(one), number(other)
    if first is None or second is None:
        return one == other
    return math.isclose(first, second, abs_tol=SAME_POSITION_DEG)
