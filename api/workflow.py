"""The commands as Python functions. Each imports only the stages that it needs."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import msgspec

from sparsight.runtime.errors import require
from sparsight.runtime.files import PathLike, check_output, write_outputs
from sparsight.runtime.models.archive import RUN_FILE, Member, Run
from sparsight.runtime.models.base import Model
from sparsight.runtime.models.choosing import Budget, choose
from sparsight.runtime.models.loading import as_model

if TYPE_CHECKING:
    from sparsight.export.targets.measure import Measurement
    from sparsight.optimizer.data.crops import Crops
    from sparsight.optimizer.study.trials import Outcome
    from sparsight.runtime.windows.classifier import ClassifierModel


def optimize(
    data: "Crops | PathLike",
    run: PathLike,
    *,
    start: Model | PathLike | None = None,
    photos: bool | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    time_limit: float | None = None,
    force: bool = False,
    restart: bool = False,
    watch: Callable[[Run, int], None] | None = None,
    **settings: Any,
) -> Run:
    """Search for the front of error against cost, or resume the search in the folder `run`.

    `start` is a classifier to prune or evolve, `scheduler` the address of a Dask cluster, and `time_limit` in seconds.
    """
    from sparsight.optimizer.data.sources import as_crops
    from sparsight.optimizer.search.workers import connected
    from sparsight.optimizer.windows.evolution.search import search

    first = None if start is None else cast("ClassifierModel", as_model(start))
    require(not (first and first.scans_frames), "a search starts from a classifier, and this model is a detector")
    people = photos or (first and first.card.features.names_people)
    crops = _faces_of(data, photos) if people else as_crops(data, settings.get("object_class"))
    with connected(scheduler) as cluster:
        return search(
            crops,
            Path(run),
            settings,
            start=first,
            jobs=jobs,
            cluster=cluster,
            time_limit=time_limit,
            force=force,
            restart=restart,
            watch=watch,
        )


def _faces_of(data: "Crops | PathLike", photos: bool | None) -> "Crops":
    from sparsight.inference import Detector
    from sparsight.optimizer.data.sources import as_crops
    from sparsight.optimizer.windows.growth.enrolment import are_photographs, enrol

    crops = as_crops(data)
    if photos is False or (photos is None and max(crops.grey(0).shape) <= 64):
        return crops
    detector = Detector.load("face-cascade")
    return enrol(crops, detector) if photos or are_photographs(crops, detector) else crops


def grow(
    data: "Crops | PathLike",
    run: PathLike,
    *,
    photos: bool | None = None,
    force: bool = False,
    restart: bool = False,
    progress: Callable[[str, float], None] | None = None,
    **settings: Any,
) -> Run:
    """Grow LoCC or SymLoCC on a class for each person.

    `photos` says if faces must first be found; None looks to see.
    """
    from sparsight.optimizer.data.sources import as_crops
    from sparsight.optimizer.windows.growth import growing

    growing.growth_settings(settings)  # a wrong setting is named before any photograph is read
    faces = _faces_of(given := as_crops(data), photos)
    return growing.grow(faces, Path(run), settings, force, progress, detected=faces is not given, restart=restart)


def select_member(run: Run, budget: Budget, member_id: int | None = None) -> Member:
    members = run.front if member_id is None else [run.member(member_id)]
    sizes = [name for name in ("flash_bytes", "ram_bytes") if getattr(budget, name) is not None]

    def sized(member: Member) -> Member:
        """A search on the host times its members, and need not link them."""
        if run.info.target != "host" or all(getattr(member, name) for name in sizes):
            return member
        measured = measure(run.model(member))
        return msgspec.structs.replace(member, flash_bytes=measured.flash_bytes, ram_bytes=measured.ram_bytes)

    return choose(run, budget, list(map(sized, members)))


def select(
    run: Run | PathLike,
    *,
    max_latency_ns: float | None = None,
    max_error: float | None = None,
    min_recall: float | None = None,
    max_flash: int | None = None,
    max_instructions: int | None = None,
    max_ram: int | None = None,
    id: int | None = None,
) -> Model:
    """The cheapest member within an error budget; else the most accurate within a cost budget; else the knee."""
    run = run if isinstance(run, Run) else Run.load(run)
    budget = Budget(max_latency_ns, max_flash, max_instructions, max_error, min_recall, max_ram)
    return run.model(select_member(run, budget, id))


def measure(
    model: Model | PathLike,
    target: str = "host",
    *,
    hardware: str | None = None,
    precision: str | None = None,
    image: PathLike | None = None,
    frame: tuple[int, int] | None = None,
) -> "Measurement":
    """Build for a target, run there, and check against the host.

    `frame` is a detector's frame or a classifier's region.
    """
    from sparsight.export.targets import measure as measuring
    from sparsight.export.targets.boards import find_board

    model = as_model(model).configured(hardware=hardware, precision=precision)
    picture = measuring.picture_for(model, frame, Path(image) if image else None) if image or frame else None
    return measuring.measure(model, find_board(target), picture)


def evaluate(
    model: Model | PathLike,
    data: "Crops | PathLike",
    plots: PathLike | None = None,
    *,
    backend: Any = "numba",
    object_class: str | None = None,
    split: str | None = None,
    margin: float = 0.0,
    rule: Any = "iou",
    iou: float = 0.5,
    force: bool = False,
    **scan: Any,
) -> dict[str, Any]:
    """Error and ROC on crops; recall, false detections and AP for each class on whole images.

    By default a test split is used if there is one.
    """
    from sparsight.inference import Classifier, Detector
    from sparsight.optimizer.data.scenes import Scenes
    from sparsight.optimizer.data.sources import read_data
    from sparsight.optimizer.reports import evaluation

    loaded, given = as_model(model), read_data(data, object_class, every_class=True)
    inputs = [path for path in (model, data) if isinstance(path, str | Path)]
    if isinstance(given, Scenes):
        inputs += [scene.source for scene in given.scenes if isinstance(scene.source, Path)]
        split = split or ("test" if any(scene.split == "test" for scene in given.scenes) else "all")
        given = dataclasses.replace(given, scenes=[scene for scene in given.scenes if split in ("all", scene.split)])
        require(given.scenes, f"the data has no images in a split named {split!r}")
        detector = Detector(loaded, backend)
        results, pictures = evaluation.detector_on_scenes(detector, given, bool(plots), object_class, rule, iou, **scan)
        results = {"split": split, **results}
    elif loaded.scans_frames:
        results, pictures = evaluation.detector_on_crops(Detector(loaded, backend), given, margin, bool(plots))
    else:
        results, pictures = evaluation.classifier_on_crops(Classifier(loaded, backend), given, margin, bool(plots))
    write_outputs({Path(plots or "", name): png for name, png in pictures.items()}, force=force, inputs=inputs)
    return results


def study(
    config: PathLike,
    folder: PathLike,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: Callable[[str, int, int], None] | None = None,
) -> list["Outcome"]:
    """Run or resume the trials of a study file, and write `report.html` and `results.json` to the folder."""
    from sparsight.optimizer.reports.html import study_report
    from sparsight.optimizer.search.workers import connected
    from sparsight.optimizer.study.config import read_study
    from sparsight.optimizer.study.trials import REFERENCE_RUN, results, run_study

    planned, report, figures = read_study(Path(config)), Path(folder, "report.html"), Path(folder, "results.json")
    begun = any(Path(folder).glob(f"*/{REFERENCE_RUN}/{RUN_FILE}"))  # then both files are the study's own
    for path in (report, figures):
        check_output(path, force=force or begun, inputs=[config])
    with connected(scheduler) as cluster:
        outcomes = run_study(planned, Path(folder), jobs, cluster, progress)
    as_json = msgspec.json.format(msgspec.json.encode(results(outcomes)))
    write_outputs({figures: as_json, report: study_report(outcomes, Path(config).stem, Path(folder))}, force=True)
    return outcomes
