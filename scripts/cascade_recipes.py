"""How the bundled cascades are trained."""

import subprocess
import sys

import numpy as np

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
    "face-cascade": ["--max-latency", "3ms"],
    "car-cascade": ["--set", "level_ratio=1.2", "--max-latency", "30ms"],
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


def cascade(name, data, work):
    model = work / f"{name}.sparsight"
    arguments = [*(cars if name == "car-cascade" else faces)(data, work), *BUDGETS[name], "-o", model, "--force"]
    subprocess.run([sys.executable, "-m", "sparsight", "train-detector", *map(str, arguments)], check=True)
    return model
