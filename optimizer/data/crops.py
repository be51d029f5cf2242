"""Labelled crops, from class folders or an `.npz`."""

import dataclasses
import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.optimizer.data.copies import original_name
from sparsight.optimizer.data.formats import FORMAT_NAMES, contents
from sparsight.optimizer.data.scenes import SPLITS, folded
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import PathLike, is_hidden
from sparsight.runtime.media.images import images_in, read_image, to_grey
from sparsight.runtime.vectors.subset import U8

MAX_CLASSES, MAX_SAMPLES = 1024, 5_000_000
MAX_NPZ_BYTES = 16 << 30
MIN_FOLDER_GROUPS = 8  # fewer sub-folders than this are tidiness, and too few to split by
BACKGROUND_NAME = re.compile(
    r"non.*|(not?|without)[-_ ].*|not?(face|car)s?|no|neg(ative)?s?|backgrounds?|bg|others?|unknown|nothing|empty"
    r"|rest|misc|noise|false|0|-1",
    re.IGNORECASE,
)
_OBJECT_NAME = re.compile(r"(face|car|vehicle|object|target|pos(itive)?)s?|yes|true", re.IGNORECASE)


def _object_among(first: str, second: str) -> str | None:
    """Of two classes, the one that is the object, if their names tell."""
    signs: tuple[Callable[[str, str], object], ...] = (
        lambda name, other: re.fullmatch(rf"(non?|not|without)[-_ ]?{re.escape(name)}s?", other, re.IGNORECASE),
        lambda _, other: BACKGROUND_NAME.fullmatch(other),
        lambda name, _: _OBJECT_NAME.fullmatch(name),
    )
    for tells in signs:
        if bool(tells(first, second)) != bool(tells(second, first)):
            return first if tells(first, second) else second
    return None


class _Files(Sequence[U8]):
    """Images that are read when asked for, so that large photographs are never all in memory."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        return read_image(self.paths[index])


@dataclasses.dataclass(frozen=True)
class Crops:
    images: Sequence[NDArray[Any]] | NDArray[Any]
    labels: NDArray[np.intp]  # indices into `names`
    names: tuple[str, ...]  # of two classes, the second is the object
    groups: NDArray[np.intp]  # crops of one group are never split apart
    parts: NDArray[np.intp] | None = None  # the user's own four parts: 0 to 3
    splits: NDArray[np.str_] | None = None  # or the user's own "train", "val" and "test"
    object_known: bool = True  # False for two classes read from files, whose names do not tell which is the object

    def split_of(self, index: int) -> str:
        if self.parts is not None:
            return ("train", "val", "val", "test")[int(self.parts[index])]
        return "" if self.splits is None else str(self.splits[index])

    def name_of(self, index: int) -> str:
        return str(self.images.paths[index]) if isinstance(self.images, _Files) else f"image {index}"

    def original_of(self, index: int) -> str:
        """The same for augmented copies of one photograph, where their names tell; otherwise nothing."""
        name = original_name(self.images.paths[index]) if isinstance(self.images, _Files) else ""
        return name and f"{self.labels[index]}/{name}"

    def grey(self, index: int) -> U8:
        image = to_grey(self.images[index])
        require(image.size, f"image {index} is empty")
        return image

    @classmethod
    def from_arrays(
        cls,
        images: Sequence[NDArray[Any]] | NDArray[Any],
        labels: ArrayLike,
        groups: ArrayLike | None = None,
        parts: ArrayLike | None = None,
        *,
        single_class: bool = False,
    ) -> "Crops":
        """Labels and groups may be numbers or text."""
        require(len(images) <= MAX_SAMPLES, f"the data has {len(images)} samples, and the limit is {MAX_SAMPLES}")
        columns = {"labels": labels, "groups": np.arange(len(images)) if groups is None else groups, "parts": parts}
        arrays = {name: np.asarray(column) for name, column in columns.items() if column is not None}
        for name, array in arrays.items():
            require(array.size == len(images), f"there are {len(images)} images, but {name} has shape {array.shape}")
            if array.dtype.kind == "f":
                require((np.isfinite(array) & (array == np.rint(array))).all(), f"{name} must be whole numbers or text")
                array = array.astype(np.int64)
            arrays[name] = array.ravel()
        values, indices = np.unique(arrays["labels"], return_inverse=True)
        names = tuple(
            value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values.tolist()
        )
        require(len(names) >= 2 - single_class, f"at least two classes are needed, but the data has {len(names)}")
        require(len(names) <= MAX_CLASSES, f"the data has {len(names)} classes, and the limit is {MAX_CLASSES}")
        own_parts = arrays.get("parts")
        require(own_parts is None or np.isin(own_parts, range(4)).all(), "parts must be 0, 1, 2 or 3")
        crops = cls(images, indices, names, np.unique(arrays["groups"], return_inverse=True)[1], own_parts)
        return crops.with_object(_object_among(*names)) if len(names) == 2 else crops

    def with_object(self, name: str | None) -> "Crops":
        """Say which of two classes is the object, whose score a model gives. None only checks that it is known."""
        if name is None:
            require(
                self.object_known,
                f"the names {' and '.join(map(repr, self.names))} do not tell which class is the object; "
                "choose it with --class",
            )
            return self
        name = next((own for own in self.names if folded(own) == folded(name) and name not in self.names), name)
        require(len(self.names) == 2, "an object class can be chosen only among two classes")
        require(
            name in self.names, f"there is no class {name!r}; the classes are {' and '.join(map(repr, self.names))}"
        )
        known = dataclasses.replace(self, object_known=True)
        return (
            known
            if name == self.names[1]
            else dataclasses.replace(known, labels=1 - self.labels, names=self.names[::-1])
        )


def read_crops(path: PathLike, *, single_class: bool = False) -> Crops:
    """With `single_class`, the data may be crops of the object alone: a plain folder, or an `.npz` with no labels."""
    path = Path(path)
    require(path.exists(), f"{path} does not exist")
    crops = _read_folders(path, single_class) if path.is_dir() else _read_npz(path, single_class)
    return dataclasses.replace(crops, object_known=len(crops.names) != 2 or bool(_object_among(*crops.names)))


def _subfolders(root: Path) -> list[Path]:
    return sorted(folder for folder in root.iterdir() if folder.is_dir() and not is_hidden(folder.name))


def _not_understood(root: Path, reason: str) -> SparsightError:
    return SparsightError(
        f"{root} is not a folder of images for each class ({reason}), and has no annotations in {FORMAT_NAMES}. "
        f"{contents(root)}"
    )


def _read_folders(root: Path, single_class: bool) -> Crops:
    """A folder for each class, either directly or inside train/, val/ and test/."""
    folders = _subfolders(root)
    is_split = bool(folders) and all(folder.name.lower() in SPLITS for folder in folders)
    named, others = (
        [one.name for one in folders if (one.name.lower() in SPLITS) == wanted] for wanted in (True, False)
    )
    require(  # one such name may be a class: a train, or a valid part
        is_split or len(named) < 2,
        f"{root} has the splits {' and '.join(named)}, but also {', '.join(others[:5])}; move what is not a split out",
    )
    folders = [inner for folder in folders for inner in _subfolders(folder)] if is_split else folders
    folders = [root] if single_class and not folders else folders
    classes = len({folder.name for folder in folders})
    if classes < 2 - single_class:
        raise _not_understood(root, f"it has {'only one' if classes else 'none'}")
    paths, labels, groups, splits = [], [], [], []
    for folder in folders:
        found = images_in(folder)
        if not found:
            raise _not_understood(root, f"{folder} has no images")
        owners = [path.relative_to(folder).parts for path in found]
        grouped = len({owner[0] for owner in owners if len(owner) > 1}) >= MIN_FOLDER_GROUPS
        for owner, path in zip(owners, found, strict=True):
            paths.append(path)
            photograph = original_name(path) and f"{folder.name}/{original_name(path)}"
            labels.append(folder.name.encode(errors="replace").decode())
            groups.append(owner[0] if grouped and len(owner) > 1 else photograph or str(path.relative_to(root)))
            splits.append(SPLITS.get(folder.parent.name.lower(), ""))
    crops = Crops.from_arrays(_Files(paths), labels, groups, single_class=single_class)
    return dataclasses.replace(crops, splits=np.array(splits)) if is_split else crops


def _read_npz(path: Path, single_class: bool) -> Crops:
    require(
        zipfile.is_zipfile(path) and path.suffix.lower() != ".zip",
        f"{path} is neither a folder of class folders, nor an .npz, nor an annotation file. {contents(path)}",
    )
    try:
        with np.load(path, allow_pickle=False) as file:
            require(
                sum(entry.file_size for entry in file.zip.infolist()) <= MAX_NPZ_BYTES, f"{path} unpacks to over 16 GB"
            )
            require(
                "images" in file and (single_class or "labels" in file),
                f"{path} needs arrays named 'images' and 'labels', but has {', '.join(map(repr, file)) or 'none'}",
            )
            images, labels, groups, parts = (file.get(name) for name in ("images", "labels", "groups", "parts"))
        shape = np.shape(images)  # a member that is no array comes as bytes
        require(len(shape) in (3, 4), f"'images' in {path} must be (N, height, width[, channels]), but is {shape}")
        labels = np.ones(len(images), int) if labels is None else labels
        return Crops.from_arrays(_as_bytes(images, path), labels, groups, parts, single_class=single_class)
    except SparsightError:
        raise
    except Exception as error:  # NumPy parses an array's header as Python, so damage raises almost anything
        raise SparsightError(f"cannot read {path}: {error}") from error


def _as_bytes(images: NDArray[Any], path: Path) -> NDArray[Any]:
    """Floats are 0..1 or 0..255, whichever the whole array fits."""
    if images.dtype == np.uint8 or images.size == 0:
        return images
    require(images.dtype.kind in "fiub", f"'images' in {path} must hold numbers, but holds {images.dtype}")
    low, high = images.min(), images.max()
    if images.dtype == np.uint16 and high > 255:
        return images
    require(low >= 0 and high <= 255, f"pixels in {path} must lie in 0..1 or 0..255, but run from {low} to {high}")
    return np.asarray(np.rint(images * 255.0 if high <= 1 else images), np.uint8)
