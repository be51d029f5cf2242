"""What cameras, scanners and screens do to a picture. JPEGs hold almost no detail at the scale of single pixels, so a
network that saw only those would be thrown by any."""

import functools

import cv2
import numpy as np

from sparsight.runtime.vectors.subset import U8

BLURRED, CURVED, POSTERISED, TEXTURED = 0.08, 0.25, 0.04, 0.24  # shares of the crops
TEXTURE_SIDE = 576  # more than a canvas
SPREAD = 40  # of a texture at full strength, in grey levels
SCREENS = 8


@functools.cache
def _textures() -> list[U8]:
    """Sensor noise, the fine noise of dithering, scan lines, ordered dithering and printers' screens."""
    rng = np.random.default_rng(0)
    y, x = np.indices((TEXTURE_SIDE, TEXTURE_SIDE))
    white = rng.standard_normal(x.shape)
    fine = white - cv2.blur(white, (2, 2))
    chequers = (x + y) % 2 - 0.5
    patterns = [white, white, white, fine, fine, cv2.Laplacian(white, -1), y % 2 - 0.5, x % 2 - 0.5, chequers]
    patterns += [chequers + (y % 2 - 0.5) / 2 + ((x // 2 + y // 2) % 2 - 0.5) / 4, chequers * (white > -0.5)]
    for across, down in rng.uniform(0.8, np.pi, (SCREENS, 2)):
        patterns.append(np.sin(across * x + down * y) + rng.random() * np.sin(down * x - across * y))
    greys = [np.repeat(pattern[..., None], 3, axis=2) for pattern in patterns]
    coloured = rng.standard_normal(greys[0].shape)
    return [np.clip(128 + SPREAD * one / one.std(), 0, 255).astype(np.uint8) for one in (*greys, coloured)]


def degraded(crop: U8, rng: np.random.Generator) -> U8:
    if rng.random() < BLURRED:
        crop = np.asarray(cv2.blur(crop, (rng.integers(1, 3, 2) * 2 - 1).tolist()))
    if rng.random() < CURVED:
        curve = 255 * np.linspace(0, 1, 256) ** 1.7 ** rng.uniform(-1, 1)
        crop = np.asarray(cv2.LUT(crop, curve.astype(np.uint8)))
    if rng.random() < TEXTURED:
        top, left = rng.integers(TEXTURE_SIDE - max(crop.shape), size=2)
        texture = _textures()[rng.integers(len(_textures()))][top : top + len(crop), left : left + crop.shape[1]]
        strength = 0.1 * 9 ** rng.random()
        crop = np.asarray(cv2.addWeighted(crop, 1, texture, strength, -128 * strength))
    if rng.random() < POSTERISED:
        step = int(rng.integers(16, 72))
        crop = np.asarray(cv2.LUT(crop, (np.rint(np.arange(256) / step) * step).clip(0, 255).astype(np.uint8)))
    return crop
