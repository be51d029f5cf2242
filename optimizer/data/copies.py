"""Finding the same picture twice, also when it was resized, saved again, brightened or mirrored."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sparsight.optimizer.data.scenes import Indices, as_indices
from sparsight.runtime.vectors.subset import U8

# Differences between thumbnails, in units of their contrast. An object that moves changes a few cells a great deal.
MAX_TYPICAL, MAX_LOCAL = 0.06, 0.3
MIN_CONTRAST = 4  # grey levels; a flatter picture is like every other flat one
COARSE = 4  # cells a side in the search tree, which is slow in more dimensions
NEIGHBOURS = 8  # bounds the work for a fixed camera, whose frames all look alike
CHUNK = 2048
_ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{16,}")


def original_name(path: Path) -> str:
    """The photograph that an augmented copy was made from, where the file's name tells; otherwise nothing."""
    found = _ROBOFLOW.fullmatch(path.stem)
    return found[1] if found else ""


def _standardised(thumbnails: U8) -> NDArray[np.float32]:
    values = thumbnails.astype(np.float32)
    values -= values.mean(axis=(1, 2), keepdims=True)
    return np.asarray(values / np.maximum(values.std(axis=(1, 2), keepdims=True), MIN_CONTRAST))


def likeness_of_neighbours(thumbnails: U8) -> float:
    """The typical correlation of a picture with the next."""
    firsts = np.arange(0, len(thumbnails) - 1, len(thumbnails) // CHUNK + 1)
    return float(
        np.median((_standardised(thumbnails[firsts]) * _standardised(thumbnails[firsts + 1])).mean(axis=(1, 2)))
    )


def near_copies(thumbnails: U8) -> Indices:
    """Pairs of indices of square grey thumbnails that show the same picture."""
    count, side = thumbnails.shape[:2]
    cells = -1, COARSE, side // COARSE, COARSE, side // COARSE
    chunks = [thumbnails[start : start + CHUNK] for start in range(0, count, CHUNK)]
    lively = np.flatnonzero(np.concatenate([chunk.std(axis=(1, 2)) >= MIN_CONTRAST for chunk in chunks]))
    coarse = np.concatenate([_standardised(chunk).reshape(cells).mean(axis=(2, 4)) for chunk in chunks])[lively]
    tree, pairs = KDTree(coarse.reshape(-1, COARSE**2)), [as_indices().reshape(0, 2)]
    for step in 1, -1:
        queries = coarse[:, :, ::step].reshape(-1, COARSE**2)
        nearest = tree.query(queries, NEIGHBOURS, distance_upper_bound=MAX_TYPICAL * COARSE)[1]
        rows, ranks = np.nonzero((nearest < len(lively)) & (nearest != np.arange(len(lively))[:, None]))
        candidates = lively[np.column_stack([rows, nearest[rows, ranks]])]
        for start in range(0, len(candidates), CHUNK):
            some = candidates[start : start + CHUNK]
            gaps = np.abs(_standardised(thumbnails[some[:, 0], :, ::step]) - _standardised(thumbnails[some[:, 1]]))
            pairs.append(some[(gaps.max(axis=(1, 2)) <= MAX_LOCAL) & (gaps.mean(axis=(1, 2)) <= MAX_TYPICAL)])
    return np.unique(np.sort(np.vstack(pairs), axis=1), axis=0)


def equal_pairs(keys: NDArray[np.generic]) -> Indices:
    """Pairs that link each index to the first with the same key."""
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    pairs = np.column_stack([firsts[which], np.arange(len(keys))])
    return np.asarray(pairs[pairs[:, 0] != pairs[:, 1]])


def joined_groups(groups: Indices, pairs: Indices) -> Indices:
    """A new group for each item, so that both items of each pair share one."""
    size = groups.max() + 1
    links = coo_array((np.ones(len(pairs)), (groups[pairs[:, 0]], groups[pairs[:, 1]])), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1][groups], np.intp)


def outranked(ranks: Indices, families: Indices, pairs: Indices) -> NDArray[np.bool_]:
    """The items that share a family with one of a lower rank, or are paired with such a family."""
    least = np.full(families.max() + 1, ranks.max())
    np.minimum.at(least, families, ranks)
    reached = least.copy()
    for one, other in pairs.T, pairs.T[::-1]:
        np.minimum.at(reached, families[one], least[families[other]])
    return np.asarray(reached[families] < ranks)
