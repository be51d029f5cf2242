"""What a convolutional detector's AP becomes in each exported graph, run by its own script.

python benchmarks/graphs.py DATA [--model MODEL] [--every N]

Each test image is put in the corner of a black square of the fixed graphs' size, so that all see the same pixels.
"""

import argparse
import runpy
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import print_table

import sparsight
from sparsight.export.bundle import export_model
from sparsight.optimizer.data.annotations import read_scenes
from sparsight.optimizer.reports.matching import class_curves, match, mean_average_precision
from sparsight.runtime.models.loading import load_model


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="annotated images with a test split")
    parser.add_argument("--model", default="face")
    parser.add_argument("--every", type=int, default=4, help="use every Nth test image")
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    scenes = [one for one in read_scenes(arguments.data).numbered_as(model.classes).scenes if one.split == "test"]
    scenes = scenes[:: arguments.every]
    side = max(max(scene.dimensions()) for scene in scenes)
    model = model.with_card(frame=(side, side), thresholds=(0.0,) * len(model.classes))
    own = sparsight.Detector(model)

    def own_rows(image):
        found = own.detect(image)
        return np.column_stack([found.xywh, found.score, found.class_id])

    with tempfile.TemporaryDirectory() as folder:
        export_model(model, folder, name="net", formats=["onnx", "tflite"])
        onnx, tflite = (runpy.run_path(f"{folder}/net_{kind}.py")["Detector"] for kind in ("onnx", "tflite"))
        detectors = {
            "The model": own_rows,
            "Float ONNX": onnx(f"{folder}/net.onnx").detect,
            "Int8 ONNX": onnx(f"{folder}/net_int8.onnx").detect,
            "TensorFlow Lite": tflite().detect,
        }
    matched = {name: [] for name in detectors}
    for scene in scenes:
        image = scene.colour()
        square = cv2.copyMakeBorder(image, 0, side - image.shape[0], 0, side - image.shape[1], cv2.BORDER_CONSTANT)
        for name, detect in detectors.items():
            rows = detect(square)
            matched[name].append(match(scene, rows[:, :4], rows[:, 4], class_id=rows[:, 5].astype(np.intp)))
    curves = {name: class_curves(each, len(model.classes)) for name, each in matched.items()}
    print_table(
        f"{arguments.model} on {len(scenes)} images",
        [{"Runs as": name, "AP at IoU 0.5": 100 * mean_average_precision(each)} for name, each in curves.items()],
    )


if __name__ == "__main__":
    main()
