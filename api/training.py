"""`train_detector`: choosing the family to train, and the member to write."""

import dataclasses
import importlib.util
import math
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparsight.optimizer.convolution.settings import BUDGETS
from sparsight.runtime.errors import require
from sparsight.runtime.files import PathLike
from sparsight.runtime.models.archive import Member, Run
from sparsight.runtime.models.base import Model
from sparsight.runtime.models.loading import as_model

if TYPE_CHECKING:
    from sparsight.optimizer.convolution.findings import Findings


@dataclasses.dataclass(frozen=True)
class Trained:
    run: Run
    review: "Callable[[Member], Findings] | None" = None  # of a convolutional detector


def _holds_crops(data: Any, alone: bool) -> bool:
    """A plain folder of images with no backgrounds to go with it is taken for photographs that lack their boxes."""
    from sparsight.optimizer.data.annotations import is_annotated
    from sparsight.optimizer.data.crops import Crops, read_crops

    if not isinstance(data, str | os.PathLike):
        return isinstance(data, Crops)
    if is_annotated(data):
        return False
    return not (alone and Path(data).is_dir()) or len(read_crops(data, single_class=True).names) > 1


def _wants_cascade(data: Sequence[Any], negatives: Sequence[Any], folder: Path, restart: bool) -> bool:
    """For crops, or to resume one."""
    from sparsight.optimizer.windows.cascades.training import STAGES_FILE

    resumes = not restart and (folder / STAGES_FILE).exists()
    return resumes or any(_holds_crops(one, len(data) == 1 and not negatives) for one in data)


def train(
    data: Any,
    run: PathLike,
    *,
    negatives: Any = (),
    validation: Any = (),
    start: Model | PathLike | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    force: bool = False,
    restart: bool = False,
    progress: Callable[[str, float], None] | None = None,
    **settings: Any,
) -> Trained:
    started, folder = time.monotonic(), Path(run)
    sets, backgrounds, held = (
        list(one) if isinstance(one, list | tuple) else [one] for one in (data, negatives, validation)
    )
    given = {name: value for name, value in settings.items() if value is not None}
    classes = given.pop("object_class", ())
    classes = [classes] if isinstance(classes, str) else list(classes)
    shared: dict[str, Any] = {"jobs": jobs, "force": force, "restart": restart, "progress": progress}
    if given.get("task") or _wants_cascade(sets, backgrounds, folder, restart):
        from sparsight.optimizer.windows.cascades.training import train_cascades

        others = {"start": start, "device": device, "scheduler": scheduler, "time-limit": given.get("time_limit")}
        for name, value in others.items():
            require(value is None, f"--{name} is for convolutional detectors; crops, or --task, train a cascade")
        require(len(classes) < 2, "a cascade finds one class; leave out --task to find several in whole images")
        options = {name: value for name, value in given.items() if name not in BUDGETS}
        options["object_class"] = next(iter(classes), None)
        return Trained(train_cascades(sets, backgrounds, held, folder, options, **shared))
    for name in "effort", "margin":
        require(name not in given, f"--{name} is for cascades; add --task face or --task car, or use --time-limit")
    require(
        importlib.util.find_spec("torch"),
        'training needs PyTorch; in a checkout of Sparsight, install it with: pip install ".[train]"',
    )
    from sparsight.optimizer.convolution.training import train_convolution

    first = None if start is None else as_model(start)
    options = given | {"object_class": classes or None}
    places: dict[str, Any] = {"start": first, "device": device, "scheduler": scheduler, "started": started}
    return Trained(*train_convolution(sets, backgrounds, held, folder, options, **places, **shared))


def train_detector(data: Any, run: PathLike, **options: Any) -> Run:
    """Train a run of detectors in the folder `run`, or resume it. `data` is one data set, or a list of them.

    Annotated images give convolutional detectors of all their classes. Crops, or a `task`, give cascades. The options
    are those of the command, with `time_limit` in seconds.
    """
    return train(data, run, **options).run


def most_accurate(run: Run) -> Member:
    """The parent, which was trained longest, unless a child beats it by more than chance would."""
    parent, best = run.info.members[0], min(run.front, key=lambda member: member.error_test)
    chance = math.sqrt(max(parent.error_test, 0.05) * (1 - parent.error_test) / run.info.samples[2])
    return best if best.error_test < parent.error_test - chance else parent
