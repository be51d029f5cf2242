"""Dividing annotated images into training, validation and test parts, with nothing shared between them."""

import dataclasses
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from sparsight.optimizer.data.copies import (
    equal_pairs,
    joined_groups,
    likeness_of_neighbours,
    near_copies,
    original_name,
    outranked,
)
from sparsight.optimizer.data.pictures import some
from sparsight.optimizer.data.scenes import Indices, Scene, Scenes, as_indices, folded
from sparsight.optimizer.threads import spreading
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.media.images import read_thumbnail
from sparsight.runtime.vectors.subset import U8

Shares = tuple[float, float, float]
Mask = NDArray[np.bool_]

# Of two copies, the one in the earlier part stays. The user's test split is first, since `evaluate` scores all of it.
RESERVED, TRAIN, VALIDATION, TEST, LEFT_OUT = range(5)
THUMBNAIL = 32
MIN_VIDEOS = 5  # fewer say too little about other videos to be held out whole
VIDEO_LIKENESS = 0.7  # unrelated photographs correlate far less
BLOCKS = 10  # that a video is cut into
GUARD = 0.1  # of a held-out block is left out at each cut, since those frames are nearly the other side's
_FRAME_NAME = re.compile(r"(frame[-_ ]?|_(mp4|mov|avi|mkv)-|-[0-9a-f]{6}_)#", re.IGNORECASE)  # CVAT, Roboflow, `label`


@dataclasses.dataclass(frozen=True)
class Division:
    classes: tuple[str, ...]  # of all the sets; every scene's class numbers refer to these
    train: list[Scene]
    validation: list[Scene]
    test: list[Scene]
    reserved: list[Scene]  # the training sets' own test splits, which are in none of the three parts
    left_out: list[Scene]  # copies of what is in another part, and frames beside a cut
    notes: tuple[str, ...]  # for the user
    terms: str
    teacher: str  # if any boxes are model-labelled
    digest: str  # of the three parts' pictures and boxes, wherever the files lie


def _thumbnail(scene: Scene) -> U8 | SparsightError:
    if not isinstance(scene.source, Path):
        return np.asarray(cv2.resize(scene.grey(), (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA))
    try:
        return read_thumbnail(scene.source, THUMBNAIL)
    except SparsightError as error:
        return error


def _with_videos(scenes: list[Scene], thumbnails: list[U8]) -> list[Scene]:
    """Numbered files are the frames of a video if their names say so, or if each is much like the one before."""
    series, sizes = defaultdict(list), Counter(scene.group for scene in scenes)
    for row, scene in enumerate(scenes):
        if isinstance(scene.source, Path) and scene.frame is None:
            original = original_name(scene.source)
            numbered = re.fullmatch(r"(.*?)(\d{1,18})(\D*)", original or scene.source.stem)
            if numbered and (sizes[scene.group] == 1 or scene.group in ("", original)):  # or the user made the groups
                series[str(scene.source.with_name(f"{numbered[1]}#{numbered[3]}"))].append((int(numbered[2]), row))
    scenes = scenes.copy()
    for name, frames in series.items():
        rows = [row for _, row in sorted(dict(frames).items())]
        if len(rows) >= BLOCKS and (
            _FRAME_NAME.search(name)
            or likeness_of_neighbours(np.stack([thumbnails[row] for row in rows])) > VIDEO_LIKENESS
        ):
            for number, row in frames:
                scenes[row] = dataclasses.replace(scenes[row], group=name, frame=number)
    return scenes


def _readable(sets: list[list[Scene]], jobs: int | None) -> tuple[list[list[Scene]], U8, list[str]]:
    """The sets without their damaged images, a thumbnail for each scene that is left, and what was wrong."""
    kept, thumbnails, notes = [], [], []
    with spreading(jobs) as spread:
        for scenes in sets:
            found = list(zip(scenes, spread(_thumbnail, scenes), strict=True))
            good = [(scene, small) for scene, small in found if not isinstance(small, SparsightError)]
            faults = [
                str(error) for scene, error in found if isinstance(error, SparsightError) and scene.split != "test"
            ]
            if faults:
                require(len(faults) < sum(scene.split != "test" for scene, _ in good), faults[0])
                notes.append(f"Left out: {some(faults)}")
            thumbnails += [small for _, small in good]
            kept.append(_with_videos([scene for scene, _ in good], [small for _, small in good]))
    return kept, np.stack(thumbnails), notes


def _layout(scene: Scene) -> NDArray[np.float64]:
    """Where the boxes lie and how large they are, in shares of the image, and the same in a mirror."""
    boxes = scene.boxes / np.tile(scene.dimensions(), 2)
    return np.hstack([np.abs(boxes[:, :2] + boxes[:, 2:] / 2 - 0.5), boxes[:, 2:]])


def _moved(first: Scene, second: Scene) -> bool:
    """Whether the boxes tell two pictures apart, as they do for small objects before a fixed camera."""
    if not (len(first.boxes) and len(second.boxes)):
        return False
    one, other = _layout(first), _layout(second)
    gaps = np.abs(one[:, None, :2] - other[None, :, :2]) / one[:, None, 2:]
    return bool(gaps.max(axis=2).min() > 0.5)


def _assign(strata: list[Indices], groups: Indices, shares: NDArray[np.float64], seed: int) -> Indices:
    """An index into `shares` for each scene. Groups stay whole, and each stratum follows the shares if it can."""
    groups = np.unique(groups, return_inverse=True)[1]
    rows, columns = np.repeat(groups, list(map(len, strata))), np.unique(np.concatenate(strata), return_inverse=True)[1]
    counts = coo_array((np.ones(len(rows)), (rows, columns))).tocsr()
    weights = counts.data / np.bincount(columns)[counts.indices]  # the share of a stratum that a group holds
    largest = np.maximum.reduceat(weights, counts.indptr[:-1])
    order = np.random.default_rng(seed).permutation(len(largest))
    # Groups that are large beside a part go first, so that small ones can even out the shares.
    order = order[np.argsort(-np.floor(largest[order] * 4 / shares.min()), kind="stable")]
    parts, filled = np.zeros(len(order), np.intp), np.zeros((len(shares), counts.shape[1]))
    for group in order:
        row = slice(counts.indptr[group], counts.indptr[group + 1])
        held, weight = counts.indices[row], weights[row]
        parts[group] = np.argmin((2 * filled[:, held] + weight) @ weight / shares)  # the least rise in chi-square
        filled[parts[group], held] += weight
    by_stratum = counts.tocsc()
    for part in range(len(shares) - 1, -1, -1):  # the first part has the last word
        for stratum in range(counts.shape[1]):
            holders = by_stratum.indices[by_stratum.indptr[stratum] : by_stratum.indptr[stratum + 1]]
            spare = holders[np.bincount(parts[holders])[parts[holders]] > 1] if part else holders
            if part not in parts[holders] and len(spare) and len(holders) > part:
                parts[spare[np.argmin(largest[spare])]] = part
    return np.asarray(parts[groups])


class _Divider:
    """Columns with a row for each scene of all the sets."""

    def __init__(self, sets: list[list[Scene]], thumbnails: U8, classes: int, shares: Shares, seed: int) -> None:
        self.scenes, self.shares, self.seed = [scene for one in sets for scene in one], np.array(shares), seed
        self.owners = np.repeat(np.arange(len(sets)), list(map(len, sets)))
        self.splits = np.array([scene.split for scene in self.scenes])
        self.filmed = np.array([scene.frame is not None for scene in self.scenes])
        self.frames = as_indices([scene.frame or 0 for scene in self.scenes])
        rows = list(zip(self.owners.tolist(), self.scenes, strict=True))
        names = [f"{owner} {scene.group}" if scene.group else str(row) for row, (owner, scene) in enumerate(rows)]
        self.groups = np.unique(names, return_inverse=True)[1]
        # Each class of each set is a stratum, and so are the set's backgrounds.
        self.strata = [
            owner * (classes + 1) + (scene.class_id if len(scene.boxes) else as_indices([classes]))
            for owner, scene in rows
        ]
        originals = [original_name(one.source) if isinstance(one.source, Path) else "" for one in self.scenes]
        keys = [
            [name or f"/{row}" for row, name in enumerate(originals)],
            [f"/{row}" if self.filmed[row] else name for row, name in enumerate(names)],
        ]
        same = equal_pairs(np.array([hashlib.sha256(one.data).digest()[:12] for one in thumbnails]))
        kin = np.vstack([same, *(equal_pairs(np.array(key)) for key in keys)])
        self.families = joined_groups(np.arange(len(rows)), kin)
        self.near = self._unmoved(near_copies(thumbnails))

    def _unmoved(self, pairs: Indices) -> Indices:
        """Two sets may label one picture differently, so only the boxes of one set count against a likeness."""
        moved = [self.owners[a] == self.owners[b] and _moved(self.scenes[a], self.scenes[b]) for a, b in pairs]
        return np.asarray(pairs[~np.array(moved, bool)])

    def _videos(self, chosen: Mask) -> list[Indices]:
        """The rows of each video, in the order of time."""
        rows = np.flatnonzero(chosen & self.filmed)
        rows = rows[np.lexsort((self.frames[rows], self.groups[rows]))]
        return np.split(rows, np.flatnonzero(np.diff(self.groups[rows])) + 1) if len(rows) else []

    def _blocks(self, rows: Indices) -> list[Indices]:
        """Augmented copies of a frame share its number, and so its block."""
        firsts = np.unique(self.frames[rows], return_index=True)[1]
        return np.split(rows, [run[0] for run in np.array_split(firsts, min(BLOCKS, len(firsts)))[1:]])

    def _is_fair(self, chosen: Mask, assigned: Indices, shares: NDArray[np.float64]) -> bool:
        """Whether each part has every class, and between half and twice its share of the boxes."""
        classes = [self.scenes[row].class_id for row in np.flatnonzero(chosen)]
        present, columns = np.unique(np.concatenate(classes), return_inverse=True)
        boxes = np.zeros((len(shares), len(present)))
        np.add.at(boxes, (np.repeat(assigned, list(map(len, classes))), columns), 1)
        got, wanted = boxes.sum(axis=1), shares * boxes.sum()
        return bool(boxes.all() and (got >= wanted / 2).all() and (got <= 2 * wanted).all())

    def _share_out(self, parts: Indices, chosen: Mask, among: list[int], near: Indices) -> None:
        among = [part for part in among if self.shares[part - TRAIN] > 0] or among[:1]
        if len(among) == 1 or not chosen.any():
            parts[chosen] = among[0]
            return
        shares = self.shares[as_indices(among) - TRAIN] / self.shares[as_indices(among) - TRAIN].sum()
        strata, videos = [self.strata[row] for row in np.flatnonzero(chosen)], self._videos(chosen)
        # A likeness does not join a video's frames, or a still scene would chain them all. Copies are left out later.
        links = np.vstack([equal_pairs(self.families), near[~self.filmed[near].any(axis=1)]])
        links = links[~self.filmed[links].all(axis=1) | (np.diff(self.groups[links]).ravel() != 0)]
        assigned = _assign(strata, joined_groups(self.groups, links)[chosen], shares, self.seed)
        if not videos or (len(videos) >= MIN_VIDEOS and self._is_fair(chosen, assigned, shares)):
            parts[chosen] = np.take(among, assigned)
            return
        groups, blocks = self.groups.copy(), list(map(self._blocks, videos))
        for number, block in enumerate(block for video in blocks for block in video):
            groups[block] = len(groups) + number
        parts[chosen] = np.take(among, _assign(strata, joined_groups(groups, links)[chosen], shares, self.seed))
        for video in blocks:
            own = [parts[block[0]] for block in video]
            for number, block in enumerate(video):
                guard = round(GUARD * len(block) + 0.2)
                if number and own[number - 1] < own[number]:
                    parts[block[:guard]] = LEFT_OUT
                if number + 1 < len(video) and own[number + 1] < own[number]:
                    parts[block[len(block) - guard :]] = LEFT_OUT

    def parts(self, near: Indices, validated: bool) -> Indices:
        """With `validated`, validation sets were given, so the training sets need not give up a share."""
        parts = np.select([self.splits == "test", self.splits == "val"], [RESERVED, VALIDATION], TRAIN)
        parts[outranked(parts, self.families, near)] = LEFT_OUT
        held, training = parts == VALIDATION, parts == TRAIN
        self._share_out(parts, held, [VALIDATION, TEST], near)
        if not (validated and held.any()):
            self._share_out(parts, training & ~np.isin(self.owners, self.owners[held]), [TRAIN, VALIDATION, TEST], near)
        parts[outranked(parts, self.families, near)] = LEFT_OUT
        return parts

    def objects(self, parts: Indices) -> Indices:
        """The boxes in the training, validation and test parts."""
        return np.bincount(parts, [len(scene.boxes) for scene in self.scenes], LEFT_OUT)[TRAIN:LEFT_OUT].astype(np.intp)


def _for_validation(data: Scenes) -> list[Scene]:
    """A validation set's own validation split if it has one, and never its test split."""
    scenes = [scene for scene in data.scenes if scene.split == "val"]
    scenes = scenes or [dataclasses.replace(scene, split="val") for scene in data.scenes if scene.split != "test"]
    require(scenes, f"every image of {data.name} is in its test split, which is never used for validation")
    return scenes


def _for_training(data: Scenes) -> list[Scene]:
    require(
        any(scene.split != "test" for scene in data.scenes),
        f"every image of {data.name} is in its test split, which is never trained on",
    )
    if any(scene.split not in ("val", "test") for scene in data.scenes):
        return data.scenes
    return [scene if scene.split == "test" else dataclasses.replace(scene, split="") for scene in data.scenes]


def divide(
    training: Sequence[Scenes],
    validation: Sequence[Scenes] = (),
    shares: Shares = (0.8, 0.1, 0.1),
    seed: int = 0,
    jobs: int | None = None,
) -> Division:
    """Training, validation and test parts. The last share may be 0. A part is empty only if there are too few groups.

    A set's own validation split, and any `validation` sets, are shared between the last two parts. Where there is
    neither, a set is shared between all three. Classes are matched by name.
    """
    spellings: dict[str, str] = {}
    classes = tuple(dict.fromkeys(spellings.setdefault(folded(name), name) for one in training for name in one.classes))
    for one in validation:
        require(
            not one.classes or spellings.keys() & map(folded, one.classes),
            f"{one.name} has the classes {', '.join(one.classes)}, but the training data has {', '.join(classes)}",
        )
    sets = [_for_training(one.numbered_as(classes)) for one in training]
    sets += [_for_validation(one.numbered_as(classes)) for one in validation]
    sets, thumbnails, notes = _readable(sets, jobs)
    divider = _Divider(sets, thumbnails, len(classes), shares, seed)
    parts = divider.parts(divider.near, bool(validation))
    if len(divider.near) and not divider.objects(parts)[divider.shares > 0].all():
        parts = divider.parts(divider.near[:0], bool(validation))
        notes.append("The images are nearly all alike, so those held out say little about new ones.")
    reserved, train, held, test, left_out = (
        [divider.scenes[row] for row in np.flatnonzero(parts == part)] for part in range(LEFT_OUT + 1)
    )
    if left_out:
        notes.append(
            f"{len(left_out)} images are left out, since each is a copy or a close neighbour of one in another part. "
            f"The first is {left_out[0].name}."
        )
    for name, scenes in ("training", train), ("validation", held):
        if missing := [name for name, count in Scenes(scenes, classes).counts.items() if not count]:
            notes.append(f"The {name} part has no box of {', '.join(missing)}: add images of it.")
    digest = hashlib.sha256(repr(classes).encode())
    for row in np.flatnonzero((parts >= TRAIN) & (parts <= TEST)):
        scene = divider.scenes[row]
        columns = thumbnails[row], scene.boxes, scene.class_id, scene.ignore, scene.ignore_class
        digest.update(bytes([parts[row]]) + b"".join(column.tobytes() for column in columns))
    terms, teacher = (
        "; ".join(dict.fromkeys(filter(None, texts)))
        for texts in zip(*((one.terms, one.teacher) for one in (*training, *validation)), strict=True)
    )
    return Division(
        classes, train, held, test, reserved, left_out, tuple(notes), terms, teacher, digest.hexdigest()[:16]
    )
