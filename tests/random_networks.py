"""Seeded convolutional networks with random weights, whose values spread over the range of a byte."""

import cv2
import numpy as np
from scipy import ndimage

from sparsight.runtime.convolution import interpreter
from sparsight.runtime.convolution.card import ConvCard
from sparsight.runtime.convolution.network import ConvNetwork, Layer


def random_picture(seed, width, height, colour=True):
    """Blobs with noise, as BGR or grey."""
    rng = np.random.default_rng(seed)
    blobs = ndimage.gaussian_filter(rng.normal(size=(height, width, 3)), (3, 3, 0.6)) * 800
    picture = (128 + blobs + rng.normal(size=blobs.shape) * 12).clip(0, 255).astype(np.uint8)
    return picture if colour else picture[..., 0].copy()


class Builder:
    """Fits each new layer's biases and shifts to what it gives on a picture."""

    def __init__(self, seed):
        self.rng, self.layers = np.random.default_rng(seed), []
        self.values = [interpreter.patches(interpreter.planes(random_picture(seed, 192, 160)), 192, 160)]

    def add(self, source, outputs, kernel=3, stride=1, added=None, live=0.3, mean=40, spread=64):
        """Returns the new tensor's number."""
        inputs = len(self.values[source])
        mask = self.rng.random((outputs // 4, inputs // 4, kernel, kernel)) < live
        weights = self.rng.integers(-64, 64, (outputs, inputs, kernel, kernel)) * mask.repeat(4, 0).repeat(4, 1)
        flat = self.values[source].reshape(inputs, -1).astype(float)
        deviation = np.sqrt((weights.astype(float) ** 2).sum(axis=(2, 3)) @ flat.var(axis=1))
        shifts = np.rint(np.log2(np.maximum(deviation / spread, 1))).astype(int)
        biases = (mean - 30 * (added is not None)) * 2.0**shifts - weights.sum(axis=(2, 3)) @ flat.mean(axis=1)
        layer = Layer.from_dense(
            source=source, weights=weights, biases=np.rint(biases), shifts=shifts, stride=stride, added=added
        )
        self.layers.append(layer)
        probe = Layer.from_dense(source=0, weights=np.zeros((8, 24, 1, 1)), biases=[0] * 8, shifts=[0] * 8)
        network = ConvNetwork((*self.layers, probe), (len(self.layers) + 1,))
        self.values.append(interpreter.next_tensor(network, self.values))
        return len(self.layers)

    def head(self, source, classes, logit):
        outputs = 4 + -(-classes // 4) * 4
        return self.add(source, outputs, 1, live=1, mean=np.array([128] * 4 + [128 + logit] * (outputs - 4)), spread=20)


def random_network(seed=0, classes=1, widths=(16, 32, 64, 96), lateral=32, live=0.3, logit=-90):
    """The usual shape: a stem, a stage for each further width, laterals and heads. `logit` is the classes' mean.

    `live` is the share of live blocks, or one for each width.
    """
    build, shares = Builder(seed), np.broadcast_to(live, len(widths))
    tensor, stages = build.add(0, widths[0], 1, live=max(shares[0], 0.7)), []
    for width, share in zip(widths[1:], shares[1:], strict=True):
        tensor = build.add(tensor, width, stride=2, live=share)
        for _ in range(2):
            tensor = build.add(tensor, width, added=tensor, live=share)
        stages.append((tensor, share))
    merged, levels = None, []
    for tensor, share in reversed(stages):
        merged = build.add(tensor, lateral, 1, added=merged, live=max(share, 0.5))
        levels.append(build.head(build.add(merged, lateral, live=share), classes, logit))
    return ConvNetwork(tuple(build.layers), tuple(levels[::-1]))


def odd_network(seed, classes=1):
    """Any valid wiring: shared and dead tensors, empty groups, 1x1 layers of stride 2, and levels that are read."""
    build, strides, levels = Builder(seed), [4], []
    rng = build.rng
    for index in range(10):
        source = int(rng.integers(max(len(strides) - 3, 0), len(strides)))
        stride = 2 if rng.random() < 0.35 and strides[source] < 64 else 1
        result = strides[source] * stride
        if index in (5, 9):
            levels.append(build.head(source, classes, -70))
            strides.append(strides[source])
            continue
        addable = [tensor for tensor, own in enumerate(strides) if own in (result, 2 * result)]
        added = int(rng.choice(addable)) if addable and rng.random() < 0.6 else None
        outputs = 4 * int(rng.integers(1, 7)) if added is None else len(build.values[added])
        build.add(source, outputs, int(rng.choice([1, 3])), stride, added, rng.choice([0.1, 0.4, 1]))
        strides.append(result)
    return ConvNetwork(tuple(build.layers), tuple(levels))


def random_card(classes=1, **entries):
    names = tuple(f"class {number}" for number in range(classes))
    return ConvCard(**{"classes": names, "thresholds": (0.1,) * classes} | entries)


def camera_frame(picture, format):
    """A BGR picture as a camera of this format would give it, and the planes of Y, Cb and Cr that those bytes hold."""
    if format in ("yuyv", "uyvy", "nv12", "nv21"):
        even = np.pad(picture, [(0, side % 2) for side in picture.shape[:2]] + [(0, 0)], "edge")
        luma, cb, cr = (plane.astype(np.uint8) for plane in interpreter.planes(even))
        if format.startswith("nv"):
            cb, cr = cb[::2].repeat(2, 0), cr[::2].repeat(2, 0)
        chroma = np.dstack([cr, cb] if format == "nv21" else [cb, cr]).reshape(luma.shape)
        packed = np.dstack([chroma, luma] if format == "uyvy" else [luma, chroma])
        pixels = np.vstack([luma, chroma[::2]]) if format.startswith("nv") else packed
        return pixels, [plane.astype(np.int32) for plane in (luma, cb, cr)]
    if format.startswith("rgb565"):
        pixels = cv2.cvtColor(picture, cv2.COLOR_BGR2BGR565)
        planes = interpreter.planes(cv2.cvtColor(pixels, cv2.COLOR_BGR5652BGR))
        return np.ascontiguousarray(pixels[..., ::-1] if format.endswith("be") else pixels), planes
    if format == "grey":
        return picture[..., 1].copy(), interpreter.planes(picture[..., 1])
    return np.dstack([picture[..., "bgra".index(letter) % 3] for letter in format]), interpreter.planes(picture)
