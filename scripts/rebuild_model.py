"""Rebuilds a bundled model: python scripts/rebuild_model.py face|face-tiny|car DATA_FOLDER WORK_FOLDER

`docs/benchmarks.md` describes DATA_FOLDER. The run is kept in WORK_FOLDER, so the script resumes.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

import sparsight

RETRAIN = "Retrain on your own data before you ship a product."
FACE_TERMS = (
    "Research data only: faces from LFW, AFLW (both through MTFL) and Caltech Web Faces; backgrounds from SUN and "
    f"ImageNet. AFLW, SUN and ImageNet are for non-commercial research. {RETRAIN}"
)
CAR_TERMS = (
    "Research data only: KITTI (CC BY-NC-SA 3.0: non-commercial, share-alike) and the GTI vehicle database (terms not "
    f"seen). {RETRAIN} This is not a certified safety component."
)
GTI_SOURCES = (0, 1, 2, 3, 5)  # the KITTI crops overlap the test frames, and the Extras a test clip
BUDGETS = {
    "face": ["--max-latency", "3ms"],
    "face-tiny": ["--target", "cortex-m4", "--max-instructions", "12.5M", "--max-flash", "32kB"],
    "car": ["--set", "level_ratio=1.2", "--max-latency", "30ms"],
}


def faces(data, work):
    source = np.load(data / "faces/faces48.npz")
    np.savez(work / "faces.npz", images=source["x"], groups=source["group"])
    others = "--negatives", data / "faces/nonfaces", "--validation", data / "faces/caltech_dev"
    return [work / "faces.npz", "--margin", 0.25, *others, "--data-terms", FACE_TERMS]


def cars(data, work):
    source = np.load(data / "cars/vehicle_crops.npz")
    kept = np.isin(source["source"], GTI_SOURCES) & (source["duplicate"] == 0)
    labels = np.where(source["label"][kept] == 1, "car", "background")
    np.savez(work / "gti.npz", images=source["images"][kept], labels=labels, groups=source["group"][kept])
    sets = data / "cars/kitti_frames/annotations.json", work / "gti.npz"
    return [*sets, "--task", "car", "--class", "car", "--frame", "1242x375", "--data-terms", CAR_TERMS]


def main(name, data, work):
    work.mkdir(parents=True, exist_ok=True)
    model = work / f"{name}.sparsight"
    model.unlink(missing_ok=True)
    arguments = [*(cars if name == "car" else faces)(data, work), *BUDGETS[name], "-o", model]
    subprocess.run([sys.executable, "-m", "sparsight", "train-detector", *map(str, arguments)], check=True)
    sparsight.load_model(model).save(Path(__file__).parents[1] / "runtime/models/bundled" / model.name, overwrite=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
