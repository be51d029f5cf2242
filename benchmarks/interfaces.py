"""Every command and public call, on a small input and on one ten times as large, with peak memory."""

import os
import shutil
import tracemalloc

import cv2
import numpy as np
from common import fastest, print_table, run_command, run_parts

import sparsight
from sparsight.export.probes import photograph


def inputs(data, folder, scale):
    """Crops, people, annotated images, backgrounds, a photograph and a study file."""
    cbcl, yale = np.load(data / "faces/cbcl19.npz"), np.load(data / "identities/yaleb_frontal.npz")
    rows = np.random.default_rng(0).permutation(6977)[: 690 * scale]
    np.savez(folder / "crops.npz", images=cbcl["x_train"][rows], labels=cbcl["y_train"][rows])
    np.savez(folder / "people.npz", images=yale["images"][: 126 * scale], labels=yale["subject"][: 126 * scale])
    for name, source in ("photos", "caltech_dev/images"), ("backgrounds", "nonfaces"):
        (folder / name).mkdir()
        for path in sorted((data / "faces" / source).glob("*.jpg"))[: 10 * scale]:
            shutil.copy(path, folder / name)
    cv2.imwrite(str(folder / "photo.jpg"), photograph((round(640 * scale**0.5), round(480 * scale**0.5))))
    (folder / "study.toml").write_text(
        'trials = 2\n[scenarios.s]\ndata = "crops.npz"\nmethods.A = { generations = 5 }\n'
    )


COMMANDS = """--help
data crops.npz -o sheet.png
optimize crops.npz -o run --generations 20 --restart
front run
report run
select run -o model --force
evaluate model crops.npz -o plots --force
export model -o out --force
export face -o face --force
export face-cascade -o cascade --force
measure model
measure face-tiny --target cortex-m4
classify model photos
detect face photo.jpg
detect face-cascade photo.jpg
detect face-cascade photo.jpg --backend c
detect face-cascade photo.jpg --backend onnx
detect face photo.jpg --backend c
detect face photo.jpg --backend onnx
detect face photos
demo face --source photos --save out.mp4 --force
grow people.npz -o grown --restart
study study.toml -o study
train-detector crops.npz --negatives backgrounds -o detector --task face --effort 0.02 --restart --force""".splitlines()


def commands(data, folder):
    rows = {command: {"Command": command.removesuffix(" --force").removesuffix(" --restart")} for command in COMMANDS}
    for scale in 1, 10:
        (place := folder / str(scale)).mkdir()
        inputs(data, place, scale)
        for command in COMMANDS:
            seconds, megabytes, _ = run_command(*command.split(), cwd=place)
            rows[command] |= {f"x{scale}, s": seconds, f"x{scale}, MB": megabytes}
    print_table("Commands, with start-up, once kernels are cached", list(rows.values()))


def first_runs(data, folder):
    inputs(data, folder, 1)
    rows = []
    for number, command in enumerate(["detect face photo.jpg", "quickstart"]):
        seconds, megabytes, _ = run_command(
            *command.split(), cwd=folder, env=os.environ | {"SPARSIGHT_CACHE": str(folder / f"cache{number}")}
        )
        rows.append({"Command": command, "Seconds": seconds, "MB": megabytes})
    print_table("With an empty cache", rows)


def calls(data, _):
    cbcl, rows = np.load(data / "faces/cbcl19.npz"), {}
    detector = sparsight.Detector.load("face")
    for scale in 1, 10:
        frame, chosen = (
            photograph((round(640 * scale**0.5), round(480 * scale**0.5))),
            np.random.default_rng(0).permutation(6977)[: 690 * scale],
        )
        boxes = np.column_stack(
            [np.random.default_rng(0).integers(0, 400, (100 * scale, 2)), np.full((100 * scale, 2), 60)]
        )
        vectors, labels = cbcl["x_train"][chosen].reshape(len(chosen), -1), cbcl["y_train"][chosen]
        estimator, tracker = (
            sparsight.SparseClassifier(generations=5).fit(vectors, labels),
            sparsight.Tracker(detector, every=5),
        )
        timed = {
            "Detector.load": lambda: sparsight.Detector.load("face"),
            "Detector.detect, 640x480": lambda: detector.detect(frame),  # noqa: B023
            "Detector.score, 100 boxes": lambda: detector.score(frame, boxes),  # noqa: B023
            "Tracker.update, five frames at every=5": lambda: [tracker.update(frame) for _ in range(5)],  # noqa: B023
            "SparseClassifier.fit, 690 rows": lambda: estimator.fit(vectors, labels),  # noqa: B023
            "SparseClassifier.predict_proba": lambda: estimator.predict_proba(vectors),  # noqa: B023
        }
        for name, seconds in fastest(timed, 3).items():
            tracemalloc.start()
            timed[name]()
            rows.setdefault(name, {"Call": name}).update(
                {f"x{scale}, ms": 1e3 * seconds, f"x{scale}, MB": tracemalloc.get_traced_memory()[1] / 1e6}
            )
            tracemalloc.stop()
    print_table("Python calls that no command covers", list(rows.values()))


if __name__ == "__main__":
    run_parts([commands, first_runs, calls], __doc__)
