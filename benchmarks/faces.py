"""The convolutional face detectors beside YuNet-n. DATA also needs `wider/`, and may have a run in `face.run/`."""

import collections
import json
from pathlib import Path

import cv2
import numpy as np
from common import fastest, print_table, run_parts
from yunet import RUNTIMES, YuNet

import sparsight
from sparsight import Detector
from sparsight.optimizer.data.annotations import read_scenes
from sparsight.optimizer.data.scenes import Scenes
from sparsight.optimizer.reports.figures import new_figure, plain_log, save_figure
from sparsight.optimizer.reports.matching import Curve, match
from sparsight.runtime.detections import ious
from sparsight.runtime.media.video import open_source
from sparsight.runtime.models.archive import non_dominated

cv2.setNumThreads(1)

LEVELS = "easy", "medium", "hard"
SCALES = 1, 0.8, 0.6, 0.5, 0.4, 0.3, 0.2  # of YuNet's frame; each makes 640 a multiple of 32
BUNDLED = "face", "face-tiny"
YUNET_THRESHOLD = 0.6


def wider_test(data):
    document, faces = json.loads((data / "wider/annotations.json").read_text()), collections.defaultdict(list)
    for face in document["annotations"]:
        faces[face["image_id"]].append(face)
    return [
        (
            cv2.imread(str(data / "wider" / image["file_name"])),
            np.reshape([face["bbox"] for face in faces[image["id"]]], (-1, 4)),
            np.reshape([[level in face["levels"] for level in LEVELS] for face in faces[image["id"]]], (-1, 3)),
        )
        for image in document["images"]
        if image["split"] == "test"
    ]


def wider_aps(detect, images):
    """As WIDER scores: a detection goes to the face that it fits best, and one on an unscored face does not count."""
    rows = []
    for image, truth, scored in images:
        boxes, scores = detect(image)
        if len(boxes) and len(truth):
            overlaps = ious(boxes, truth)
            nearest, hit = overlaps.argmax(1), overlaps.max(1) >= 0.5
            first = np.zeros(len(boxes), bool)
            first[np.flatnonzero(hit)[np.unique(nearest[hit], return_index=True)[1]]] = True
            rows.append(np.column_stack([scores, first, ~hit[:, None] | scored[nearest]]))
    table = np.vstack(rows)
    table, aps = table[np.argsort(-table[:, 0], kind="stable")], []
    for level, faces in enumerate(sum(scored.sum(0) for *_, scored in images)):
        true = table[table[:, 2 + level] > 0, 1] > 0
        precision = true.cumsum() / np.arange(1, len(true) + 1)
        aps.append(100 * np.maximum.accumulate(precision[::-1])[::-1][true].sum() / faces)
    return aps


def every_candidate(detector):
    return lambda image: ((found := detector.detect(image, 0)).xywh, found.score)


def vga_frames(images):
    landscape = [image for image, *_ in images if image.shape[1] > len(image)]
    return [cv2.resize(image, (640, 480)) for image in landscape[::25]]


def milliseconds(calls, frames):
    """The mean over the frames of each call's fastest time."""
    each = [
        fastest({name: lambda call=call, frame=frame: call(frame) for name, call in calls.items()}, 7, 2)
        for frame in frames
    ]
    return {name: 1e3 * np.mean([times[name] for times in each]) for name in calls}


def plot_fronts(ours, theirs, path):
    figure, (axes,) = new_figure(width=6.4)
    for label, points in ("Sparsight", ours), ("YuNet-n in OpenVINO, on ever smaller frames", theirs):
        rows = np.array(sorted(points.values()))
        axes.plot(*rows[non_dominated(rows * (1, -1))].T, "o-", label=label)
    for name in BUNDLED:
        axes.annotate(name, ours[name], (4, -15), textcoords="offset points")
    axes.set(xscale="log", xlabel="ms for a 640x480 frame, on one core", ylabel="Mean AP on WIDER FACE")
    axes.set_ylim(top=92)
    plain_log(axes.xaxis)
    axes.legend(loc="upper left")
    save_figure(figure, path, force=True)


def wider(data, _):
    images, models = wider_test(data), {name: name for name in BUNDLED}
    if (data / "face.run").exists():
        run = sparsight.Run.load(data / "face.run")
        models |= {f"member {member.id}": run.model(member) for member in run.front}
    detectors, rival = {name: Detector(model) for name, model in models.items()}, YuNet(data / "peers/yunet_n.onnx")
    aps = {name: wider_aps(every_candidate(detector), images) for name, detector in detectors.items()}
    aps |= {scale: wider_aps(lambda image, scale=scale: rival.detect(image, 0.02, scale), images) for scale in SCALES}
    frames = vga_frames(images)
    calls = {name: detector.detect for name, detector in detectors.items()}
    for scale in SCALES:
        small = rival.shrunk(frames[0], scale)
        calls[scale] = lambda frame, scale=scale: rival.detect(frame, YUNET_THRESHOLD, scale)
        calls[scale, "network"] = lambda _, small=small: rival.network(*small.shape[:2])(small)
    times = milliseconds(calls, frames)
    rising = sorted(SCALES)

    def lead(name, keys):
        curve = [np.mean(aps[scale]) for scale in rising], np.log([times[key] for key in keys])
        return np.exp(np.interp(np.mean(aps[name]), *curve)) / times[name] if name in detectors else None

    rows = [
        {
            "Detector": name if name in detectors else f"YuNet-n at {name}",
            "Easy / medium / hard": " / ".join(f"{ap:.1f}" for ap in aps[name]),
            "Mean": np.mean(aps[name]),
            "ms": times[name],
            "Lead at that AP": lead(name, rising),
            "Over its network alone": lead(name, [(scale, "network") for scale in rising]),
        }
        for name in aps
    ]
    print_table("WIDER FACE, and the whole call on 640x480", rows)
    ours, theirs = ({name: (times[name], np.mean(aps[name])) for name in names} for names in (detectors, SCALES))
    plot_fronts(ours, theirs, Path(__file__).parents[1] / "docs/images/faces.png")


def cmu_mit(data, _):
    scenes, rival = read_scenes(data / "faces/cmu_mit").scenes, YuNet(data / "peers/yunet_n.onnx")
    models = {name: name for name in BUNDLED}
    if (data / "face.run").exists():
        run = sparsight.Run.load(data / "face.run")
        models["the most accurate member"] = run.model(run.front[-1])
    detectors = {name: every_candidate(Detector(model)) for name, model in models.items()}
    rows = []
    for name, detect in (detectors | {"YuNet-n": lambda image: rival.detect(image, 0.3)}).items():
        curve = Curve.of([match(scene, *detect(scene.colour()), "centre") for scene in scenes])
        rows.append({"Detector": name, **{f"At {count}": 100 * curve.recall_at(count) for count in (10, 31, 95)}})
    print_table("CMU/MIT: recall (%) at false detections in all", rows)


def interfaces(data, _):
    with open_source(data / "faces/video/crowd.mp4") as source:
        crowd = next(iter(source)).image
    calls = {
        f"{name}, {backend}, {threads} thread(s)": Detector(name, backend, threads).detect
        for name in BUNDLED
        for backend, threads in (("numba", 1), ("c", 1), ("numba", 2), ("onnx", 1))
    }
    for runtime in RUNTIMES:
        rival = YuNet(data / "peers/yunet_n.onnx", runtime)
        calls[f"YuNet-n, {runtime}"] = lambda frame, rival=rival: rival.detect(frame, YUNET_THRESHOLD)
    sizes = (160, 120), (640, 480), (1920, 1080)
    times = {size: milliseconds(calls, [cv2.resize(crowd, size, interpolation=cv2.INTER_AREA)]) for size in sizes}
    rows = [{"Detector": name, **{"{}x{}".format(*size): times[size][name] for size in sizes}} for name in calls]
    print_table("ms a frame", rows)


def breeding(data, scratch):
    """What the operators and measured prices gain over plain pruning by count, for the same steps of training."""
    wider_set = read_scenes(data / "wider")
    scenes = [scene for scene in wider_set.scenes if scene.split == "train"][::4]
    common = {"start": "face", "scale": 0.625, "frame": (1024, 768), "steps": 40, "rate": 0.25}
    common |= {"offspring": 4, "offspring_share": 0.92, "cache_mb": 4000}
    methods = {
        "Pruning by count": {"operators": ["prune"], "cost": "connections"},
        "Pruning by measured price": {"operators": ["prune"]},
        "Pruning by measured price, with regrowth": {"operators": ["regrow"]},
        "The default: prune or rescale, and go on with the better": {},
    }
    rows = []
    for number, (name, settings) in enumerate(methods.items()):
        run = sparsight.train_detector(Scenes(scenes, ("face",)), scratch / str(number), **common | settings)
        shares = np.log([member.latency_ns / run.info.members[0].latency_ns for member in run.front])
        aps = [100 * (1 - member.error_test) for member in run.front]
        at = {f"At {share:.0%}": np.interp(np.log(share), shares, aps, left=np.nan) for share in (1, 0.6, 0.4)}
        rows.append({"Children come from": name, **at})
    print_table("Validation AP over all faces, at shares of the parent's time", rows)


if __name__ == "__main__":
    run_parts([wider, cmu_mit, interfaces, breeding], __doc__)
