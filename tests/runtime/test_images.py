"""Pictures as phones, thermal cameras and paint programs save them."""

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from sparsight import SparsightError
from sparsight.runtime.media.images import image_size, read_image, read_mask, read_thumbnail, sample_file, to_grey

PHOTO = Image.open(sample_file("astronaut.png")).crop((150, 40, 310, 168))
BGR = np.asarray(PHOTO)[:, :, ::-1]
GREY = np.asarray(ImageOps.autocontrast(PHOTO.convert("L")))
SHAPE = np.zeros((48, 64), np.uint8)
SHAPE[9:30, 21:50] = 1


def gap(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".avif", ".tiff"])
def test_a_turned_photograph_is_upright_in_every_reader(suffix, tmp_path):
    path, exif = tmp_path / f"phone{suffix}", Image.Exif()
    exif[0x0112] = 6
    PHOTO.rotate(90, expand=True).save(path, exif=exif, **({} if suffix == ".tiff" else {"quality": 95}))
    assert gap(read_image(path), BGR) < 3 and image_size(path) == PHOTO.size
    assert gap(read_thumbnail(path, 16), np.asarray(PHOTO.convert("L").resize((16, 16), Image.Resampling.BOX))) < 2


def test_heic_is_read(tmp_path):

    pillow_heif.from_pillow(PHOTO).save(tmp_path / "IMG_1.HEIC", quality=90, tile_size=64)
    assert gap(read_image(tmp_path / "IMG_1.HEIC"), BGR) < 4 and image_size(tmp_path / "IMG_1.HEIC") == PHOTO.size


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(options, tmp_path):
    PHOTO.save(path := tmp_path / "camera.jpg", **options)
    content, whole = path.read_bytes(), read_image(path)
    for ending in b"", b"\xff", bytes(500):
        path.write_bytes(content[:-2] + ending)
        assert (read_image(path) == whole).all()
    for lost in 30, 400, 2000:
        path.write_bytes(content[:-lost])
        with pytest.raises(SparsightError, match="damaged"):
            read_image(path)


@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 0), (90, 255)])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_shape_in_alpha_is_seen(ink, ground, mode, tmp_path):
    picture = Image.fromarray(np.dstack([np.full_like(SHAPE, ink), 255 * SHAPE])).convert("RGBA")
    (picture.quantize(2) if mode == "P" else picture.convert(mode)).save(tmp_path / "shape.png")
    assert (to_grey(read_image(tmp_path / "shape.png")) == np.where(SHAPE, ink, ground)).all()


def test_an_alpha_that_was_never_set_hides_nothing(tmp_path):
    cv2.imwrite(str(tmp_path / "grab.png"), np.dstack([BGR, np.zeros_like(GREY)]))
    assert (read_image(tmp_path / "grab.png") == BGR).all()


DEEP = {
    "narrow": GREY.astype(np.uint16) + 29000,
    "thermal": 3 * GREY.astype(np.uint16) + 7000,
    "twelve bits": GREY.astype(np.uint16) * 16 + 5,
    "signed": 20 * GREY.astype(np.int16) - 3000,
    "degrees": GREY.astype(np.float32) / 10 + 15,
    "colour": np.dstack(3 * [GREY.astype(np.uint16) + 29000]),
}


@pytest.mark.parametrize("kind", DEEP)
@pytest.mark.parametrize("faulty", [False, True])
def test_deep_pixels_keep_their_contrast(kind, faulty, tmp_path):
    pixels = DEEP[kind].copy()
    if faulty:
        pixels[:4, :4], pixels[-1, -1] = 32767, 0
    cv2.imwrite(str(path := tmp_path / ("a.png" if pixels.dtype == np.uint16 else "a.tiff")), pixels)
    assert gap(to_grey(read_image(path)), GREY) <= (20 if faulty else 0)


def test_eight_bits_stored_in_sixteen_come_back_exactly():
    for factor in 256, 257:
        assert (to_grey((GREY // 8 + 40).astype(np.uint16) * factor) == GREY // 8 + 40).all()


ZERO = 0 * SHAPE
MASKS = {
    "ones.png": SHAPE,
    "deep.png": SHAPE.astype(np.uint16),
    "dark blue.png": np.dstack([3 * SHAPE, ZERO, ZERO]),
    "black on glass.png": np.dstack([ZERO, ZERO, ZERO, 255 * SHAPE]),
    "white on glass.png": np.dstack([ZERO + 255] * 3 + [100 * SHAPE]),
    "opaque.png": np.dstack([SHAPE] * 3 + [ZERO + 255]),
    "lossy.jpg": 255 * SHAPE,
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_is_whatever_was_painted(name, tmp_path):
    cv2.imwrite(str(tmp_path / name), MASKS[name])
    assert (read_mask(tmp_path / name) == SHAPE).all()


@pytest.mark.parametrize(("pixels", "cause"), [(ZERO, "all black"), (200 * SHAPE + 20, "no black")])
def test_a_mask_that_cannot_be_meant_is_refused(pixels, cause, tmp_path):
    cv2.imwrite(str(tmp_path / "zone.png"), pixels)
    with pytest.raises(SparsightError, match=cause):
        read_mask(tmp_path / "zone.png")
