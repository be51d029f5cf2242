"""The paper's four data sets."""

import dataclasses
import functools
import hashlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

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
        return 1 if len(self.names) == 2 and self.features.task != "identity" else len(self.names)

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


def join_copies(groups: Indices, digests: list[bytes]) -> Indices:
    """Merge groups that hold the same picture, which would otherwise leak from one part to another."""
    _, firsts, copies = np.unique(np.array(digests), return_index=True, return_inverse=True)
    size = groups.max() + 1
    links = coo_array((np.ones(len(groups)), (groups, groups[firsts[copies]])), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1][groups], np.intp)


def _parts(crops: Crops, groups: Indices, all_shares: tuple[float, ...], seed: int) -> Indices:
    """The user's test split is D_ext, and their validation split is halved into D_val and D_test.

    The rest is shared out.
    """
    named = np.full(len(groups), "") if crops.splits is None else crops.splits
    test, validation = named == "test", named == "val"
    open_parts = [0, *([] if validation.any() else [1, 2]), *([] if test.any() else [3])]
    parts, rng = np.full(len(groups), 3), np.random.default_rng(seed)
    for chosen, numbers in (validation, [1, 2]), (~test & ~validation, open_parts):
        if chosen.any():
            shares = np.take(all_shares, numbers)
            labels, own_groups = (
                np.unique(column[chosen], return_inverse=True)[1] for column in (crops.labels, groups)
            )
            parts[chosen] = np.take(numbers, assign_parts(labels, own_groups, tuple(shares / shares.sum()), rng))
    return parts


def split(crops: Crops, features: Features, seed: int) -> Splits:
    for name, count in zip(crops.names, np.bincount(crops.labels), strict=True):
        require(count >= MIN_PER_CLASS, f"too few samples: class {name!r} has {count}, and each needs {MIN_PER_CLASS}")
    table = np.empty((len(crops.labels), features.count), np.uint8)
    digests = []
    for index in range(len(table)):
        image = crops.grey(index)
        table[index] = features.of_image(image)
        digests.append(hashlib.sha256(image.data).digest()[:12])
    shares = IDENTITY_SHARES if features.task == "identity" else SHARES
    parts = crops.parts if crops.parts is not None else _parts(crops, join_copies(crops.groups, digests), shares, seed)
    chosen = [Part(table[parts == part], crops.labels[parts == part]) for part in range(4)]
    for part_name, part in zip(PART_NAMES, chosen, strict=True):
        for name, count in zip(crops.names, np.bincount(part.labels, minlength=len(crops.names)), strict=True):
            cause = "it needs at least 4 groups, or 4 different pictures" if crops.parts is None else "check 'parts'"
            require(count, f"too few samples: class {name!r} has none in {part_name}; {cause}")
    return Splits(features, crops.names, *chosen)
