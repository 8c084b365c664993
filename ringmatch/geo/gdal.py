"""Opening rasters with GDAL, which reaches no URL but one that the user named.

A VRT, an overview sidecar or a service description renamed .tif can each send GDAL elsewhere. So
every file is checked before GDAL follows it, and GDAL's HTTP client is off for local files.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

import rasterio
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from ringmatch.errors import InputError

DRIVERS = ["GTiff", "JPEG", "PNG", "WEBP", "JP2OpenJPEG", "BMP", "GIF", "HFA", "MBTiles", "GPKG"]
OFFLINE = {
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "offline://",  # curl gives up on this before it connects to anything
    "GDAL_HTTPS_PROXY": "offline://",
}
TIMEOUT_S = 30
BLOCK_CACHE_BYTES = 256 * 2**20
MAX_VRT_DEPTH = 8
VRT_FILE_NAMES = ("sourcefilename", "sourcedataset")
VRT_REFUSED = (
    "rpctransformer",
    "geoloctransformer",
    "verticalshiftgrids",
    "pixelfunctioncode",
    "step",
)


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def is_vrt_text(source: str) -> bool:
    return source.lstrip().startswith("<")


def display_name(source: str) -> str:
    """What messages call a source. A URL loses its password and query, which may hold a key."""
    if is_url(source):
        parts = urlsplit(source)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return "the composed aerial image" if is_vrt_text(source) else source


@contextmanager
def reading(
    source: str, fault: str = "the image is truncated or damaged; copy it again"
) -> Iterator[None]:
    """GDAL's settings for one source, with its errors turned into an InputError."""
    options: dict[str, Any] = OFFLINE
    if is_url(source):
        fault = (
            "could not be read; check the network, and that this is a GeoTIFF or {z}/{x}/{y} tiles"
        )
        options = {
            "CPL_VSIL_CURL_ALLOWED_FILENAME": f"/vsicurl/{source}",
            "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
            "GDAL_HTTP_TIMEOUT": TIMEOUT_S,
            "GDAL_HTTP_MAX_RETRY": 2,
            "GDAL_HTTP_RETRY_DELAY": 1,
        }
    if "GDAL_CACHEMAX" not in os.environ:  # GDAL would keep up to a twentieth of all memory
        options = options | {"GDAL_CACHEMAX": BLOCK_CACHE_BYTES}
    try:
        with (
            # GDAL's shortcut for whole PNGs reads a truncated one without complaint.
            rasterio.Env(GDAL_PNG_WHOLE_IMAGE_OPTIM=False, **options),
            warnings.catch_warnings(action="ignore"),  # rasterio warns of every plain image
        ):
            yield
    except RasterioError:
        raise InputError(f"{display_name(source)}: {fault}") from None


def open_dataset(source: str) -> DatasetReader:
    """A local file, VRT text, or the URL of a GeoTIFF."""
    if is_url(source):
        with reading(source):
            return _self_contained(DatasetReader(f"/vsicurl/{source}", driver=["GTiff"]), source)
    dataset = _open_local(source, 0)
    if dataset.driver != "JPEG" or not dataset.transform.is_identity:
        return dataset
    with reading(source):  # a plain image is north-up as a viewer shows it
        return DatasetReader(dataset.name, driver=["JPEG"], APPLY_ORIENTATION="YES")


def vrt_files(source: str) -> list[Path]:
    """The files that a VRT draws on; none for any other source."""
    name = display_name(source)
    if not (is_vrt_text(source) or _is_vrt_file(source)):
        return []
    try:
        root = ElementTree.fromstring(
            source.strip() if is_vrt_text(source) else Path(source).read_bytes()
        )
    except ElementTree.ParseError as error:
        raise InputError(f"{name}: not a valid VRT ({error}); build it again") from None
    folder, files = Path() if is_vrt_text(source) else Path(source).resolve().parent, []
    for element in root.iter():
        tag = element.tag.rpartition("}")[2].lower()
        attributes = {key.lower(): value for key, value in element.items()}
        moves_root = attributes.get("key", "").upper() == "ROOT_PATH"
        if tag in VRT_REFUSED or moves_root or attributes.keys() & VRT_FILE_NAMES:
            raise InputError(
                f"{name}: its <{element.tag}> is not read; flatten it with gdal_translate"
            )
        if tag in VRT_FILE_NAMES:
            text = element.text or ""
            file = (folder if attributes.get("relativetovrt", "0") != "0" else Path()) / text
            if "://" in text or text.startswith("/vsi") or not os.path.isfile(file):  # noqa: PTH113
                raise InputError(
                    f"{name}: draws on {display_name(text)[:200]!r}, which is not a local file; "
                    "put it in place, or give its URL as the aerial image"
                )
            files.append(file)
    return list(dict.fromkeys(files))


def _is_vrt_file(source: str) -> bool:
    try:
        with Path(source).open("rb") as file:
            return b"<VRTDataset" in file.read(1024)
    except OSError as error:
        raise InputError(f"{source}: {(error.strerror or '').lower()}; check the path") from None


def _open_local(source: str, depth: int) -> DatasetReader:
    if depth > MAX_VRT_DEPTH:
        raise InputError(
            f"{source}: VRTs nest too deeply or in a loop; flatten with gdal_translate"
        )
    files = vrt_files(source)
    if not is_vrt_text(source):
        sidecars = (Path(source + suffix) for suffix in (".ovr", ".OVR", ".msk", ".MSK"))
        files += filter(Path.is_file, sidecars)
    for file in files:
        _open_local(str(file), depth + 1).close()
    # An absolute path cannot be taken for a URL or a driver's connection string.
    target = source.strip() if is_vrt_text(source) else str(Path(source).absolute())
    with reading(source, "not an image, or damaged; give a GeoTIFF, JPEG, PNG, VRT or MBTiles"):
        return _self_contained(DatasetReader(target, driver=[*DRIVERS, "VRT"]), source)


def _self_contained(dataset: DatasetReader, source: str) -> DatasetReader:
    name = display_name(source)
    if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
        raise InputError(
            f"{name}: its tags name another file for overviews; copy it with gdal_translate"
        )
    if not dataset.count:
        raise InputError(f"{name}: holds no single image; export one layer as a GeoTIFF")
    return dataset
