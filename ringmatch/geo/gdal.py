"""Opening rasters with GDAL."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rasterio
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from ringmatch.errors import InputError


@contextmanager
def reading(source: str, name: str) -> Iterator[None]:
    try:
        with (
            rasterio.Env(GDAL_ERROR_ON_LIBJPEG_WARNING=True),
            warnings.catch_warnings(action="ignore"),
        ):
            yield
    except RasterioError:
        raise InputError(f"{name}: not an image, or truncated; copy it again") from None


def open_dataset(source: str, name: str) -> DatasetReader:
    if not source.startswith("<") and not Path(source).exists():
        raise InputError(f"{name}: no such file; check the path")
    with reading(source, name):
        return rasterio.open(source)
