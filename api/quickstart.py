"""The whole flow on the pictures that scikit-image ships, with no download."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from sparsight.camera_demo.channels import Channel
from sparsight.camera_demo.loop import Demo
from sparsight.export.bundle import Exported, export_model
from sparsight.inference import Detector
from sparsight.optimizer.data.sample import HELD_OUT, coins, paste, sample_scenes
from sparsight.optimizer.reports.figures import save_figure
from sparsight.optimizer.reports.plots import front_figure
from sparsight.optimizer.search.folders import SET_ASIDE, set_aside
from sparsight.runtime.errors import require
from sparsight.runtime.files import is_hidden
from sparsight.runtime.media.images import read_image, sample_file
from sparsight.runtime.media.recording import writing_video
from sparsight.runtime.media.video import open_source
from sparsight.runtime.models.archive import RUN_FILE, Member, Run
from sparsight.runtime.models.loading import load_model
from sparsight.training import most_accurate, train_detector

# Counted in steps, so that a slow machine gets as good a detector. The rate is gentle, so that the general weights keep
# what they know of real faces.
TRAINING = {"steps": 500, "batch_pixels": 1 << 19, "rate": 0.1, "offspring": 6, "offspring_share": 0.4}
CLIP_FRAMES, CLIP_RATE, CLIP_SIZE = 75, 25, (640, 480)
CLIP_COINS = (40, 300, 110), (500, 40, 80), (490, 330, 96)  # where each starts, and its size
NAMES = {
    "run": "run",
    "plot": "front.png",
    "model": "sample.sparsight",
    "export": "export",
    "clip": "clip.mp4",
    "annotated": "annotated.mp4",
}


class Quickstart:
    def __init__(self, folder: Path, force: bool = False) -> None:
        self.paths = {role: folder / name for role, name in NAMES.items()}
        self._force = force
        if not (self.paths["run"] / RUN_FILE).exists():
            others = [path for path in folder.glob("*") if not is_hidden(path.name) and not path.match(f"{SET_ASIDE}*")]
            require(
                force or others in ([], [self.paths["run"]]),
                f"{folder} holds other files; choose another, or pass --force",
            )
        elif Run.load(self.paths["run"]).info.kind != "convolution":
            set_aside(folder, [path for path in self.paths.values() if path.exists()])

    def train(self, progress: Callable[[str, float], None] | None = None) -> Run:
        settings = TRAINING | {"frame": CLIP_SIZE}
        return train_detector(sample_scenes(), self.paths["run"], force=self._force, progress=progress, **settings)

    def select(self, run: Run) -> Member:
        save_figure(front_figure(run), self.paths["plot"], force=self._force)
        member = most_accurate(run)
        run.model(member).save(self.paths["model"], overwrite=self._force)
        return member

    def export(self) -> Exported:
        return export_model(self.paths["model"], self.paths["export"], name="sample", overwrite=self._force)

    def annotate(self) -> None:
        """The clip pans and zooms over a portrait, behind drifting coins. None of them took part in training."""
        portrait, unseen = read_image(sample_file("astronaut.png")), coins()[::HELD_OUT]
        with writing_video(self.paths["clip"], CLIP_RATE) as clip:
            for number, phase in enumerate(np.linspace(0, np.pi, CLIP_FRAMES)):
                zoom = 1.65 + 0.5 * np.sin(phase)
                placing = np.array([[zoom, 0, 345 + 25 * np.cos(phase) - 200 * zoom], [0, zoom, 190 - 115 * zoom]])
                frame = np.asarray(
                    cv2.warpAffine(portrait, placing, CLIP_SIZE, borderMode=cv2.BORDER_REFLECT), np.uint8
                )
                for coin, (x, y, side) in zip(unseen[1:], CLIP_COINS, strict=False):
                    paste(frame, coin, (x + number // 2, y + number // 2, side, side), np.array([0.8, 0.95, 1.1]))
                clip.write(frame)
        channel = Channel(load_model(self.paths["model"]), Detector, tracking=True)
        with (
            open_source(self.paths["clip"]) as source,
            writing_video(self.paths["annotated"], source.rate) as annotated,
        ):
            Demo(source, [channel], "numba").run(save=annotated.write)
