"""Opening photo files and decoding them upright, as 8-bit RGB, no larger than needed."""

import base64
import importlib.util
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ringmatch.errors import InputError
from ringmatch.geo.file_version import version_of

HEIC_SUFFIXES = {".heic", ".heif"}
PHOTO_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".mpo",
    ".png",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
} | HEIC_SUFFIXES
MAX_PHOTO_PIXELS = 300_000_000
START_OF_SCAN = b"\xff\xda"
END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7]")  # any marker but a restart
DECODER_LOOKAHEAD = bytes(16)
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def open_photo(path: Path) -> Iterator[Image.Image]:
    """The file's first frame, not yet decoded. Any failure inside becomes an InputError."""
    if importlib.util.find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    # Pillow's limit is global, and refuses 200-megapixel phones at twice its default.
    if Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PHOTO_PIXELS // 2)
    try:
        # Pillow warns of large images, and of damaged tags that it then skips.
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            yield image
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the path") from None
    except IsADirectoryError:
        raise InputError(f"{path}: is a folder; name one photo, or use `ringmatch batch`") from None
    except PermissionError:
        raise InputError(f"{path}: permission denied; make the file readable") from None
    except Image.DecompressionBombError:
        limit = f"{MAX_PHOTO_PIXELS // 10**6} megapixels"
        raise InputError(f"{path}: larger than the limit of {limit}; reduce it") from None
    except UnidentifiedImageError:
        if path.suffix.lower() in HEIC_SUFFIXES and "HEIF" not in Image.OPEN:
            raise InputError(
                f"{path}: HEIC needs an extra; in the checkout, pip install '.[heic]'"
            ) from None
        raise InputError(f"{path}: not an image; give a JPEG, PNG, TIFF, WebP or HEIC") from None
    except OSError, ValueError, EOFError, SyntaxError, RuntimeError:
        raise InputError(f"{path}: the image is truncated or damaged; copy it again") from None


def upright_size(image: Image.Image) -> tuple[int, int]:
    """Width and height once the EXIF orientation is applied."""
    sideways = _orientation(image) in (5, 6, 7, 8)
    # Pillow already reports a TIFF's size upright.
    return (image.height, image.width) if sideways and image.format != "TIFF" else image.size


def eight_bit(image: Image.Image) -> Image.Image:
    """RGB, or RGBA if the image has transparency."""
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        grey = np.nan_to_num(np.asarray(image, np.float32)).clip(0)
        peak = float(grey.max())
        white = 1 if peak <= 1 else 2 ** max(8, int(peak).bit_length()) - 1
        image = Image.fromarray((grey * (255 / white)).round().astype(np.uint8))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _first_scan(jpeg: bytes) -> bytes:
    """A JPEG without what follows its pixels. Samsung's panoramas have a trailer but no end marker.

    None is added, since the decoder would then fill a truncated image with grey.
    """
    start = 2
    while start < len(jpeg) and not jpeg.startswith(START_OF_SCAN, start):
        start += 2 + int.from_bytes(jpeg[start + 2 : start + 4])
    end = END_OF_SCAN.search(jpeg, start + 2)
    return jpeg[: end.start() if end else None] + DECODER_LOOKAHEAD


@dataclass(frozen=True)
class Picture:
    """A photo's pixels at a chosen size, decoded on first use."""

    path: Path
    width_px: int
    height_px: int

    @cached_property
    def image(self) -> Image.Image:
        """RGB, or RGBA where transparency marks what the camera did not see."""
        with open_photo(self.path) as stored:
            try:
                return self._decoded(stored)
            except OSError:
                if stored.format not in ("JPEG", "MPO"):
                    raise
                return self._decoded(Image.open(io.BytesIO(_first_scan(self.path.read_bytes()))))

    def _decoded(self, stored: Image.Image) -> Image.Image:
        scale = self.width_px / upright_size(stored)[0]
        stored.draft("RGB", (round(stored.width * scale), round(stored.height * scale)))
        stored.load()  # this turns a TIFF upright, and clears its tag
        image = eight_bit(stored)
        # ImageOps.exif_transpose also rewrites the tags, and fails on odd ones.
        if (orientation := _orientation(stored)) in TURNS:
            image = image.transpose(TURNS[orientation])
        size = (self.width_px, self.height_px)
        if image.size == size and not image.readonly:  # a read-only one maps its file
            return image
        return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)

    @cached_property
    def array(self) -> np.ndarray:
        return np.array(self.image)


_in_use = WeakValueDictionary[tuple[object, ...], Picture]()


def picture_of(path: Path, width_px: int, height_px: int) -> Picture:
    """A file whose picture is still held somewhere is not decoded again."""
    version = version_of(path)
    key = path, width_px, height_px, version, version.touched_ns
    return _in_use.setdefault(key, Picture(path, width_px, height_px))


def data_url(image: Image.Image, quality: int = 88, **jpeg_options: Any) -> str:
    content = io.BytesIO()
    image.save(content, "JPEG", quality=quality, **jpeg_options)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"


def _orientation(image: Image.Image) -> int | None:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except LookupError:  # a tag with no value; the photo's notes say that its tags are damaged
        return None
