"""The face cascade on CMU/MIT, in each back end."""

import cv2
from common import fastest, print_table, run_parts

from sparsight import Detector
from sparsight.optimizer.data.annotations import read_scenes
from sparsight.optimizer.reports.matching import Curve, match

cv2.setNumThreads(1)


def cmu_mit(data, _):
    scenes = read_scenes(data / "faces/cmu_mit").scenes
    images, rows = [scene.grey() for scene in scenes], []
    detectors = {backend: Detector("face-cascade", backend) for backend in ("numba", "c", "onnx")}
    frames = [cv2.resize(image, (640, 480), interpolation=cv2.INTER_AREA) for image in images[::8]]
    times = fastest({name: lambda one=one: list(map(one.detect, frames)) for name, one in detectors.items()}, 3)
    found = [detectors["numba"].detect(image, 0) for image in images]
    curve = Curve.of([match(scene, one.xywh, one.score, "centre") for scene, one in zip(scenes, found, strict=True)])
    recalls = {f"At {count}": 100 * curve.recall_at(count) for count in (10, 31, 95)}
    rows = [recalls | {f"{name}, ms": 1e3 * seconds / len(frames) for name, seconds in times.items()}]
    print_table("CMU/MIT: recall (%) at false detections in all, and the time of 640x480", rows)


if __name__ == "__main__":
    run_parts([cmu_mit], __doc__)
