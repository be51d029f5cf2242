"""The paper's four data sets."""

import dataclasses
import functools
import hashlib
import logging
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from sparsight.optimizer.data.copies import equal_pairs, joined_groups, near_copies, outranked
from sparsight.optimizer.data.crops import Crops
from sparsight.optimizer.windows.training.tiles import Tiles, make_tiles
from sparsight.runtime.errors import require
from sparsight.runtime.vectors.subset import U8
from sparsight.runtime.windows.features import Features

Indices = NDArray[np.intp]

PART_NAMES = ("D_train", "D_val", "D_test", "D_ext")
SHARES = (0.44, 0.20, 0.18, 0.18)
IDENTITY_SHARES = (0.64, 0.12, 0.12, 0.12)  # people come with few photographs
MIN_PER_CLASS = 8
THUMBNAIL = 16


class Part(NamedTuple):
    features: U8
    labels: Indices


def joined(*parts: Part) -> Part:
    return Part(*(np.concatenate(column) for column in zip(*parts, strict=True)))


@dataclasses.dataclass(frozen=True)
class Splits:
    features: Features
    names: tuple[str, ...]
    train: Part  # weights are learned on it
    validation: Part  # stops training, and with `train` drives selection
    test: Part  # decides what enters the archive
    ext: Part  # decides nothing

    @property
    def parts(self) -> tuple[Part, Part, Part, Part]:
        return self.train, self.validation, self.test, self.ext

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        return len(self.train.labels), len(self.validation.labels), len(self.test.labels), len(self.ext.labels)

    @property
    def outputs(self) -> int:
        """Of two people, each has an output, so that a face can be neither."""
        return 1 if len(self.names) == 2 and not self.features.names_people else len(self.names)

    def tiles(self, *parts: Part) -> Tiles:
        return make_tiles(*joined(*parts), self.features.zero, self.outputs)

    @functools.cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.names).encode())
        for part in self.parts:
            digest.update(part.features.tobytes() + part.labels.astype("<i4").tobytes())
        return digest.hexdigest()[:16]


def assign_parts(labels: Indices, groups: Indices, shares: tuple[float, ...], rng: np.random.Generator) -> Indices:
    """A part for each sample. Groups stay whole, and each class follows the shares as closely as they allow."""
    counts = coo_array((np.ones(len(labels)), (groups, labels))).tocsr()
    wanted = np.outer(shares, np.bincount(labels))
    filled = np.zeros_like(wanted)
    order = rng.permutation(counts.shape[0])
    # Groups that are large beside a part go first, so that small ones can even out the shares.
    large = counts.sum(axis=1)[order] > 0.1 * wanted.min()
    parts = np.empty(len(order), np.intp)
    for group in [*order[large], *order[~large]]:
        row = slice(counts.indptr[group], counts.indptr[group + 1])
        classes, sizes = counts.indices[row], counts.data[row]
        parts[group] = np.argmin((filled[:, classes] / wanted[:, classes]) @ sizes)
        filled[parts[group], classes] += sizes
    return parts[groups]


def _shared_out(
    labels: Indices, groups: Indices, named: NDArray[np.str_], all_shares: tuple[float, ...], seed: int
) -> Indices:
    """The user's test split is D_ext, and their validation split is halved into D_val and D_test.

    The rest is shared out.
    """
    test, validation = named == "test", named == "val"
    open_parts = [0, *([] if validation.any() else [1, 2]), *([] if test.any() else [3])]
    parts, rng = np.full(len(groups), 3), np.random.default_rng(seed)
    for chosen, numbers in (validation, [1, 2]), (~test & ~validation, open_parts):
        if chosen.any():
            shares = np.take(all_shares, numbers)
            own_labels, own_groups = (np.unique(column[chosen], return_inverse=True)[1] for column in (labels, groups))
            parts[chosen] = np.take(numbers, assign_parts(own_labels, own_groups, tuple(shares / shares.sum()), rng))
    return parts


def _parts(crops: Crops, same: Indices, near: Indices, shares: tuple[float, ...], seed: int) -> Indices:
    """A part for each crop, or -1 where the user's own split has a copy of it in a part that comes first."""
    families = joined_groups(np.arange(len(crops.labels)), same)
    if crops.parts is not None:
        return np.where(outranked((crops.parts.astype(np.intp) + 1) % 4, families, near), -1, crops.parts)
    named = np.full(len(families), "") if crops.splits is None else crops.splits
    ranks = np.select([named == "test", named == "val"], [0, 2], 1)  # `evaluate` scores all of the test split
    kept = ~outranked(ranks, families, near)
    groups = joined_groups(crops.groups, np.vstack([same, near]))
    parts = np.full(len(families), -1)
    parts[kept] = _shared_out(crops.labels[kept], groups[kept], named[kept], shares, seed)
    return parts


def split(crops: Crops, features: Features, seed: int) -> Splits:
    for name, count in zip(crops.names, np.bincount(crops.labels), strict=True):
        require(count >= MIN_PER_CLASS, f"too few samples: class {name!r} has {count}, and each needs {MIN_PER_CLASS}")
    table = np.empty((len(crops.labels), features.count), np.uint8)
    thumbnails, keys, originals = np.empty((len(table), THUMBNAIL, THUMBNAIL), np.uint8), [], []
    for index in range(len(table)):
        image = crops.grey(index)
        table[index] = features.of_image(image)
        thumbnails[index] = cv2.resize(image, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
        keys.append(hashlib.sha256(image.data).digest()[:12])
        originals.append(crops.original_of(index) or f"/{index}")
    shares = IDENTITY_SHARES if features.names_people else SHARES
    same, near = np.vstack([equal_pairs(np.array(keys)), equal_pairs(np.array(originals))]), near_copies(thumbnails)
    near = near[crops.labels[near[:, 0]] == crops.labels[near[:, 1]]]  # what tells two classes apart may be slight
    parts = _parts(crops, same, near, shares, seed)
    if len(np.unique((4 * crops.labels + parts)[parts >= 0])) < 4 * len(crops.names):
        parts = _parts(crops, same, near[:0], shares, seed)  # a class may be one picture, to within noise
    if (parts < 0).any():
        logging.getLogger("sparsight").warning(
            "%d crops are left out, since each is a copy of one in another part. The first is %s.",
            (parts < 0).sum(),
            crops.name_of(int(np.argmin(parts))),
        )
    chosen = [Part(table[parts == part], crops.labels[parts == part]) for part in range(4)]
    for part_name, part in zip(PART_NAMES, chosen, strict=True):
        for name, count in zip(crops.names, np.bincount(part.labels, minlength=len(crops.names)), strict=True):
            cause = "it needs at least 4 groups, or 4 different pictures" if crops.parts is None else "check 'parts'"
            require(count, f"too few samples: class {name!r} has none in {part_name}; {cause}")
    return Splits(features, crops.names, *chosen)
