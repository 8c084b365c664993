"""A photo's ground laid flat, to be set beside an aerial patch."""

import numpy as np
from PIL import Image
from scipy.ndimage import map_coordinates

CAMERA_HEIGHT_M = 2.5


def laid_flat(
    band: Image.Image,
    heading_deg: float,
    side_m: float,
    side_px: int,
    camera_height_m: float = CAMERA_HEIGHT_M,
) -> np.ndarray:
    """North-up RGB about the camera, from a 360° band centred on the horizon; black is unseen."""
    offsets_m = ((np.arange(side_px) + 0.5) / side_px - 0.5) * side_m
    east_m, north_m = np.meshgrid(offsets_m, -offsets_m)
    azimuth_deg = np.degrees(np.arctan2(east_m, north_m)) - heading_deg
    dip_deg = np.degrees(np.arctan2(camera_height_m, np.hypot(east_m, north_m)))
    px_per_deg = band.width / 360
    x = ((azimuth_deg + 180) % 360 * px_per_deg - 0.5).clip(0, band.width - 1)
    y = band.height / 2 + dip_deg * px_per_deg - 0.5
    channels = [map_coordinates(np.asarray(channel), [y, x], order=1) for channel in band.split()]
    return np.stack(channels, 2)
