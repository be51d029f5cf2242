"""The bundled face detectors beside YuNet and Haar. Haar needs OpenCV 4, so run this once under each version."""

import tracemalloc

import cv2
import numpy as np
from common import fastest, print_table, run_parts

import sparsight
from sparsight import Detector
from sparsight.export.probes import photograph
from sparsight.optimizer.data.annotations import read_scenes
from sparsight.optimizer.reports.matching import Curve, match
from sparsight.runtime.media.video import open_source

cv2.setNumThreads(1)


def yunet(data):
    detector = cv2.FaceDetectorYN.create(str(data / "peers/yunet_n.onnx"), "", (640, 480), 0.3)

    def detect(grey):
        detector.setInputSize(grey.shape[::-1])
        faces = detector.detect(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))[1]
        return (np.empty((0, 4)), np.empty(0)) if faces is None else (faces[:, :4], faces[:, -1].astype(float))

    return detect


def haar():
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")

    def detect(grey):
        boxes, neighbours = cascade.detectMultiScale2(grey, 1.1, 1, minSize=(20, 20))
        return np.reshape(boxes, (-1, 4)), np.ravel(neighbours).astype(float)

    return detect


def ours(name, backend):
    detector = Detector.load(name, backend)
    return lambda grey: ((found := detector.detect(grey, 0)).xywh, found.score)


def cmu_mit(data, _):
    scenes = read_scenes(data / "faces/cmu_mit").scenes
    images, rows = [scene.grey() for scene in scenes], []
    detectors = {
        f"{name}, {backend}": ours(name, backend) for name in ("face", "face-tiny") for backend in ("numba", "c")
    }
    detectors |= (
        {"Haar alt2": haar()}
        if hasattr(cv2, "CascadeClassifier")
        else {"face, onnx": ours("face", "onnx"), "YuNet-n": yunet(data)}
    )
    frames = [cv2.resize(image, (640, 480), interpolation=cv2.INTER_AREA) for image in images[::8]]
    times = fastest(
        {name: lambda detect=detect: [detect(frame) for frame in frames] for name, detect in detectors.items()}, 3
    )
    for name, detect in detectors.items():
        curve = Curve.of([match(scene, *detect(image), "centre") for scene, image in zip(scenes, images, strict=True)])
        default = "{:.1%}, {}".format(*curve.at(0.5)) if name.startswith("face") else None
        recalls = {f"At {count}": 100 * curve.recall_at(count) for count in (10, 31, 95)}
        rows.append(
            {"Detector": name, **recalls, "At its default": default, "ms for 640x480": 1e3 * times[name] / len(frames)}
        )
    print_table(f"CMU/MIT: recall (%) at false detections in all, on OpenCV {cv2.__version__}", rows)


def scaling(data, _):
    with open_source(data / "faces/video/crowd.mp4") as source:
        crowd = cv2.cvtColor(next(iter(source)).image, cv2.COLOR_BGR2GRAY)
    rows, tile = [], cv2.resize(crowd, (960, 540), interpolation=cv2.INTER_AREA)
    for copies in 1, 2, 4:
        frame = np.tile(tile, (copies, copies))
        tracemalloc.start()
        Detector.load("face").detect(frame)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        detectors = {
            f"{backend} x{threads}, ms": Detector.load("face", backend, threads)
            for backend in ("numba", "c")
            for threads in (1, 2)
        }
        times = fastest({name: lambda one=one, frame=frame: one.detect(frame) for name, one in detectors.items()})
        rows.append(
            {
                "Frame": "{1}x{0}".format(*frame.shape),
                **{name: 1e3 * seconds for name, seconds in times.items()},
                "Peak MB, model included": peak / 1e6,
            }
        )
    print_table("Threads and frame sizes", rows)


def clips(data, _):
    detector, rows = Detector.load("face"), []
    for path in sorted((data / "faces/video").iterdir()):
        with open_source(path) as source:
            counts = np.array([len(detector.detect(picture.image)) for picture in source])
        rows.append(
            {
                "Clip": path.name,
                "Frames": len(counts),
                "With exactly one box, %": 100 * np.mean(counts == 1),
                "Mean boxes": counts.mean(),
            }
        )
    print_table("At the default threshold", rows)


def targets(data, _):
    photos, rows = sorted((data / "faces/caltech_dev/images").iterdir())[::15], []
    tiny = [sparsight.measure("face-tiny", "cortex-m4", image=path, frame=(160, 120)) for path in photos]
    millions = [one.instructions / 1e6 for one in tiny]
    row = {
        "Median M instructions": np.median(millions),
        "Most": max(millions),
        "Flash": tiny[0].flash_bytes,
        "RAM": max(one.ram_bytes for one in tiny),
    }
    print_table(
        f"face-tiny on an emulated Cortex-M4 at 160x120, {len(photos)} photographs",
        [row | {"Matches": all(one.matches_host for one in tiny)}],
    )
    for name, image in ("face", photos[0]), ("car", min((data / "cars/kitti_frames/train").iterdir())):
        for target in "cortex-m7", "aarch64", "riscv64":
            one = sparsight.measure(name, target, image=image, frame=(320, 240))
            rows.append(
                {
                    "Model": name,
                    "Target": target,
                    "M instructions": one.instructions / 1e6,
                    "Flash": one.flash_bytes,
                    "RAM": one.ram_bytes,
                    "Matches": one.matches_host,
                }
            )
    print_table("Emulated, at 320x240", rows)


def onnx_script(data, folder):
    """The exported script beside our own boxes, and beside YuNet's network in onnxruntime, without its decoding."""
    import runpy

    from sparsight.runtime.backends.onnx_graph import open_session
    from sparsight.runtime.detections import ious

    rows, frame = [], photograph((640, 480))
    rival = open_session((data / "peers/yunet_n.onnx").read_bytes())
    blob = {rival.get_inputs()[0].name: np.zeros((1, 3, 640, 640), np.float32)}
    for name, images in ("face", data / "faces/caltech_dev/images"), ("car", data / "cars/kitti_frames/train"):
        sparsight.export_model(sparsight.load_model(name), folder, name=name, formats=["onnx"])
        script, detector, counts = (
            runpy.run_path(folder / f"{name}_onnx.py")["Detector"](),
            Detector.load(name),
            np.zeros(3),
        )
        for path in sorted(images.iterdir())[::3]:
            grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
            own, theirs = detector.detect(grey).xywh, script(grey)[:, :4]
            counts += len(own), (ious(own, theirs).max(axis=1, initial=0) >= 0.8).sum(), len(theirs)
        times = fastest({"script": lambda script=script: script(frame), "YuNet": lambda: rival.run(None, blob)})
        row = {
            "Model": name,
            "Our boxes": int(counts[0]),
            "Found, %": 100 * counts[1] / counts[0],
            "Added, %": 100 * (counts[2] - counts[1]) / counts[0],
        }
        rows.append(
            row | {"ms for 640x480": 1e3 * times["script"], "YuNet, ms for as many pixels": 1e3 * times["YuNet"] * 0.75}
        )
    print_table("The standalone ONNX script", rows)


if __name__ == "__main__":
    run_parts([cmu_mit, scaling, clips, targets, onnx_script], __doc__)
