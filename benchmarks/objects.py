"""Users' own objects beside Ultralytics' smallest YOLO, and the bundled detectors of traffic and people.

`yolo` needs the ultralytics package, which is AGPL, and trains from random weights.
"""

import json
import os

import cv2
import numpy as np
from common import fastest, print_table, run_command, run_parts

from sparsight import Detector
from sparsight.optimizer.data.annotations import read_scenes
from sparsight.optimizer.reports.matching import FALSE, IGNORED, class_curves, match

cv2.setNumThreads(1)

SECONDS = 240
SETS = os.environ.get("SETS", "raccoon cells").split()
LEAST_ROAD_HEIGHT = 25  # a lower box is never false, since lower objects are not scored
EVERY_RECALL = np.linspace(0.0005, 0.9995, 1000)


def scored(detect, folder, classes, least_height=0):
    """The area under each class's precision envelope, on the test split."""
    matched = []
    for scene in read_scenes(folder).numbered_as(classes).scenes:
        if scene.split == "test":
            boxes, scores, class_id = detect(scene.colour())
            one = match(scene, boxes, scores, class_id=class_id)
            one.verdicts[(one.verdicts == FALSE) & (one.boxes[:, 3] < least_height)] = IGNORED
            matched.append(one)
    aps = [100 * curve.average_precision(EVERY_RECALL) for curve in class_curves(matched, len(classes))]
    return {"AP": ", ".join(f"{name} {ap:.1f}" for name, ap in zip(classes, aps, strict=True)), "Mean": np.mean(aps)}


def milliseconds(detect, folder):
    scenes = [scene for scene in read_scenes(folder).scenes if scene.split == "test"]
    frames = [scene.colour() for scene in scenes[:: len(scenes) // 10]]
    return 1e3 * np.mean([*fastest({n: lambda frame=frame: detect(frame) for n, frame in enumerate(frames)}).values()])


def row(model, folder, least_height=0):
    detector = Detector(model)

    def detect(image):
        found = detector.detect(image, 0)
        return found.xywh, found.score, found.class_id

    return scored(detect, folder, detector.classes, least_height) | {"ms": milliseconds(detector.detect, folder)}


def bundled(data, _):
    road, people = data / "scenes/road", data / "people"
    rows = [
        {"Model": name, "Set": "road", **row(name, road, LEAST_ROAD_HEIGHT)} for name in ("car", "road", "car-cascade")
    ]
    rows.append({"Model": "person", "Set": "people", **row("person", people)})
    rows.append(
        {
            "Model": "car-cascade",
            "Set": "people",
            "AP": "",
            "Mean": "",
            "ms": milliseconds(Detector("car-cascade").detect, people),
        }
    )
    print_table("The bundled detectors, on one thread", rows)


def _trained(source, truth, scratch):
    model = scratch / f"{source.name}.sparsight"
    seconds, megabytes, _ = run_command("train-detector", source, "-o", model, "--time-limit", f"{SECONDS}s")
    return {"Set": truth.name, **row(model, truth), "Training, s": seconds, "Peak MB": megabytes}


def own(data, scratch):
    print_table("train-detector", [_trained(data / "scenes" / name, data / "scenes" / name, scratch) for name in SETS])


def words(data, scratch):
    truth = data / "scenes/raccoon"
    seconds, *_ = run_command("label", truth / "train", "--find", "raccoon", "-o", scratch / "words")
    print_table("From the word alone", [_trained(scratch / "words", truth, scratch) | {"Labelling, s": seconds}])


def _as_yolo(folder, scratch):
    scenes = read_scenes(folder)
    training = [scene for scene in scenes.scenes if scene.split == "train"]
    for number, scene in enumerate(training):
        part = scratch / ("train" if number % 10 else "val")
        part.mkdir(parents=True, exist_ok=True)
        (part / f"{number}.jpg").write_bytes(scene.source.read_bytes())
        boxes = np.hstack([scene.boxes[:, :2] + scene.boxes[:, 2:] / 2, scene.boxes[:, 2:]]) / np.tile(
            scene.dimensions(), 2
        )
        np.savetxt(part / f"{number}.txt", np.column_stack([scene.class_id, boxes.clip(0, 1)]), "%g")
    listing = {"path": str(scratch), "train": "train", "val": "val", "names": list(scenes.classes)}
    (scratch / "data.yaml").write_text(json.dumps(listing))
    return scratch / "data.yaml", scenes.classes


def yolo(data, scratch):
    """At the input size that Sparsight picks, since at its default of 640 it barely starts in these minutes."""
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(scratch)}
    import openvino
    import torch
    import ultralytics.data.utils
    from ultralytics import YOLO

    from sparsight.optimizer.convolution.corpus import first_card, gather
    from sparsight.optimizer.convolution.settings import Settings

    ultralytics.data.utils.check_font = lambda *_: None  # it would download a font for plots
    rows = []
    for name in SETS:
        folder = data / "scenes" / name
        listing, classes = _as_yolo(folder, scratch / name)
        side, model = first_card(gather([folder], [], [], Settings(), 1), Settings()).fit, YOLO("yolo11n.yaml")
        quiet = {"plots": False, "verbose": False, "project": scratch, "amp": False, "pretrained": False}
        model.train(data=listing, time=SECONDS / 3600, imgsz=side, nbs=16, cache="ram", device="cpu", **quiet)

        def detect(image, model=model, side=side):
            found = model.predict(image, imgsz=side, conf=0.001, verbose=False)[0].boxes.numpy()
            return np.hstack([found.xyxy[:, :2], found.xywh[:, 2:]]), found.conf.astype(float), found.cls.astype(int)

        figures = scored(detect, folder, classes)
        blob = torch.zeros(1, 3, 32 * -(-side * 3 // 128), side)  # a 4:3 frame
        network = model.model.fuse().eval()
        network.model[-1].export, network.model[-1].format = True, "openvino"  # one output, as its exporter has it
        graph = openvino.convert_model(torch.jit.trace(network, blob, check_trace=False), input=blob.shape)
        request = openvino.Core().compile_model(graph, "CPU", {"INFERENCE_NUM_THREADS": 1}).create_infer_request()
        seconds = fastest({"": lambda request=request, blob=blob: request.infer(blob.numpy(), share_inputs=True)}, 50)[
            ""
        ]
        rows.append({"Set": name, "Input": side, **figures, "ms in OpenVINO, the network alone": 1e3 * seconds})
    print_table("YOLO11n, from random weights", rows)


if __name__ == "__main__":
    run_parts([bundled, own, words, yolo], __doc__)
