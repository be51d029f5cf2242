"""The whole flow on the sample that scikit-image ships, with no download."""

import math
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from sparsight.camera_demo.channels import Channel
from sparsight.camera_demo.loop import Demo
from sparsight.export.bundle import Exported, export_model
from sparsight.inference import Detector
from sparsight.optimizer.data.sample import TERMS, sample_crops
from sparsight.optimizer.reports.figures import save_figure
from sparsight.optimizer.reports.plots import front_figure
from sparsight.optimizer.search.checkpoint import claim
from sparsight.runtime.media.images import read_image, sample_file
from sparsight.runtime.media.video import open_source, writing_video
from sparsight.runtime.models.archive import Member, Run
from sparsight.runtime.models.choosing import Budget, choose
from sparsight.runtime.models.loading import load_model
from sparsight.workflow import optimize

GENERATIONS = 60
LATENCY_BUDGET = math.inf  # a scan needs the most accurate member
CLIP_FRAMES, CLIP_RATE, CLIP_SIZE = 75, 25, (640, 480)
LEAST_FACE = 110


class Quickstart:
    def __init__(self, folder: Path, force: bool = False) -> None:
        claim(folder, "run", force)
        self._force = force
        names = {
            "run": "run",
            "plot": "front.png",
            "model": "sample.sparsight",
            "export": "export",
            "clip": "clip.mp4",
            "annotated": "annotated.mp4",
        }
        self.paths = {role: folder / name for role, name in names.items()}

    def search(self, watch: Callable[[Run, int], None] | None = None) -> Run:
        return optimize(
            sample_crops(), self.paths["run"], generations=GENERATIONS, data_terms=TERMS, force=self._force, watch=watch
        )

    def select(self, run: Run) -> Member:
        save_figure(front_figure(run), self.paths["plot"])
        member = choose(run, Budget(latency_ns=LATENCY_BUDGET))
        run.model(member).save(self.paths["model"], overwrite=self._force)
        return member

    def export(self) -> Exported:
        return export_model(load_model(self.paths["model"]), self.paths["export"], name="sample", overwrite=self._force)

    def annotate(self) -> None:
        """The clip pans and zooms over a portrait that took no part in training."""
        portrait = read_image(sample_file("astronaut.png"))
        with writing_video(self.paths["clip"], CLIP_RATE) as clip:
            for phase in np.linspace(0, np.pi, CLIP_FRAMES):
                zoom = 1.65 + 0.5 * np.sin(phase)
                placing = np.array([[zoom, 0, 345 + 25 * np.cos(phase) - 200 * zoom], [0, zoom, 190 - 115 * zoom]])
                clip.write(np.asarray(cv2.warpAffine(portrait, placing, CLIP_SIZE, borderMode=cv2.BORDER_REFLECT)))
        channel = Channel(load_model(self.paths["model"]), Detector, tracking=True, min_size=LEAST_FACE)
        with (
            open_source(self.paths["clip"]) as source,
            writing_video(self.paths["annotated"], source.rate) as annotated,
        ):
            Demo(source, [channel], "numba").run(save=annotated.write)
