"""Tracking and counting: accuracy and time against ByteTrack, growth with the crowd, and streams on two cores.

DATA/people/annotations.json lists the frames of PETS09-S2L1 as its test split, with a `track` for each box.
SPARSIGHT_MODEL names another detector than `person`.
"""

import collections
import json
import os
import resource
import subprocess
import sys
import time
import warnings

import numpy as np
from common import fastest, print_table, run_parts

from sparsight import Detections, Detector, Tracker
from sparsight.runtime.detections import ious
from sparsight.runtime.media.images import read_image
from sparsight.runtime.media.video import open_source
from sparsight.runtime.tracking.counter import Counter

MODEL = os.environ.get("SPARSIGHT_MODEL", "person")
RATE, SIZE = 7, (768, 576)
LINES = {"down": (384, 0, 384, 576), "across": (0, 288, 768, 288), "diagonal": (0, 0, 768, 576)}
TRUE_MARGIN = (
    0.1  # of a person's height: a true crossing goes this far past the line, so wobbles of the labels are none
)
TOLERANCE = 2 * RATE  # frames between an event and its true crossing


def pets(data):
    """Each frame's path, and its true ids and boxes."""
    listing = json.loads((data / "people/annotations.json").read_text())
    marks = collections.defaultdict(list)
    for mark in listing["annotations"]:
        marks[mark["image_id"]].append(mark)
    images = sorted((one for one in listing["images"] if one["split"] == "test"), key=lambda one: one["frame"])
    truth = [
        ([mark["track"] for mark in marks[one["id"]]], np.reshape([mark["bbox"] for mark in marks[one["id"]]], (-1, 4)))
        for one in images
    ]
    return [data / "people" / one["file_name"] for one in images], truth


def true_crossings(truth):
    crossings, sides, last_seen_at_home = [], {}, {}
    for frame, (people, boxes) in enumerate(truth):
        for person, (x, y, width, height) in zip(people, boxes, strict=True):
            for name, (x1, y1, x2, y2) in LINES.items():
                rightwards = ((y + height - y1) * (x2 - x1) - (x + width / 2 - x1) * (y2 - y1)) / np.hypot(
                    x2 - x1, y2 - y1
                )
                side = sides.setdefault((person, name), 1 if rightwards >= 0 else -1)
                if side * rightwards >= 0:
                    last_seen_at_home[person, name] = frame
                elif abs(rightwards) > TRUE_MARGIN * height:
                    sides[person, name] = -side
                    crossings.append((last_seen_at_home[person, name] + 1, name, "left" if side > 0 else "right"))
                    last_seen_at_home[person, name] = frame
    return crossings


def crossing_scores(events, crossings):
    """An event finds the earliest true crossing of its line and direction that is near in time and not yet found."""
    unfound = sorted(crossings)
    for frame, *what in events:
        near = [one for one in unfound if list(one[1:]) == what and abs(one[0] - frame) <= TOLERANCE]
        if near:
            unfound.remove(near[0])
    found = len(crossings) - len(unfound)
    return {"Crossings found": f"{found} of {len(crossings)}", "False": f"{len(events) - found} of {len(events)}"}


def identity_scores(tracks, truth):
    import motmetrics

    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for (ids, boxes), (people, true_boxes) in zip(tracks, truth, strict=True):
        overlaps = ious(true_boxes, boxes)
        accumulator.update(people, ids, np.where(overlaps >= 0.5, 1 - overlaps, np.nan))
    names = ["idf1", "num_false_positives", "num_switches", "num_unique_objects"]
    idf1, false, switches, people = motmetrics.metrics.create().compute(accumulator, metrics=names).iloc[0]
    ids = len({one for ids, _ in tracks for one in ids})
    return {"IDF1": 100 * idf1, "Ids a person": ids / people, "Switches": int(switches), "False boxes": int(false)}


def our_tracks(detector, frames, timed=True):
    counter, tracks, events, seconds = Counter(Tracker(detector), LINES), [], [], 0.0
    for number, found in enumerate(frames):
        start = time.perf_counter()
        shown = counter.tracker.follow(found, SIZE, number / RATE if timed else None)
        seconds += time.perf_counter() - start
        tracks.append((shown.track.tolist(), shown.xywh))
        events += [(number, event.name, event.event) for event in counter.update()]
    return tracks, events, seconds


def byte_tracks(frames, **settings):
    """With supervision's own line counter, on the middle of each box's lower edge."""
    import supervision as sv

    with warnings.catch_warnings(action="ignore"):
        tracker = sv.ByteTrack(**settings)
    anchors = [sv.Position.BOTTOM_CENTER]
    zones = {name: sv.LineZone(sv.Point(*ends[:2]), sv.Point(*ends[2:]), anchors, 2) for name, ends in LINES.items()}
    tracks, events, seconds = [], [], 0.0
    for number, found in enumerate(frames):
        usable = found[found.score > 0.1]  # it drops the rest itself
        corners = np.hstack([usable.xywh[:, :2], usable.xywh[:, :2] + usable.xywh[:, 2:]])
        given = sv.Detections(corners, confidence=usable.score, class_id=usable.class_id)
        start = time.perf_counter()
        shown = tracker.update_with_detections(given)
        seconds += time.perf_counter() - start
        tracks.append(
            (shown.tracker_id.tolist(), np.hstack([shown.xyxy[:, :2], shown.xyxy[:, 2:] - shown.xyxy[:, :2]]))
        )
        for name, zone in zones.items():
            for side, crossed in zip(("left", "right"), zone.trigger(shown), strict=True):
                events += [(number, name, side)] * int(crossed.sum())
    return tracks, events, seconds


def accuracy(data, _):
    """All trackers get the same boxes. ByteTrack starts a track 0.1 above its threshold, and has two more settings."""
    (paths, truth), detector = pets(data), Detector.load(MODEL)
    frames = [detector.detect(read_image(path), 0.0) for path in paths]
    matched = {"track_activation_threshold": detector.threshold - 0.1, "frame_rate": RATE, "lost_track_buffer": 120}
    our_tracks(detector, frames[:9])
    results = {
        "Sparsight": our_tracks(detector, frames),
        "Sparsight, given no times": our_tracks(detector, frames, timed=False),
        "ByteTrack, as it comes": byte_tracks(frames),
        "ByteTrack, with our threshold and patience": byte_tracks(frames, **matched),
        "ByteTrack, the same and 3 sightings": byte_tracks(frames, **matched, minimum_consecutive_frames=3),
    }
    rows = [
        {"Tracker": name}
        | crossing_scores(events, true_crossings(truth))
        | identity_scores(tracks, truth)
        | {"us a frame": 1e6 * seconds / len(frames)}
        for name, (tracks, events, seconds) in results.items()
    ]
    print_table(f"{MODEL} on PETS09-S2L1, {len(frames)} frames", rows)


def crowds(*_):
    rows = []
    for columns, lines in (4, 3), (12, 9), (40, 27), (80, 54):
        x, y = (axis.ravel() for axis in np.mgrid[:columns, :lines])
        boxes = np.column_stack([40 * x, 100 * y, 30 + 0 * x, 80 + 0 * y]).astype(float)
        tracker, found = Tracker(Detector.load(MODEL)), Detections(boxes, np.full(len(boxes), 0.9))
        size = 40 * columns, 100 * lines
        seconds = fastest({"": lambda: tracker.follow(found, size)}, rounds=30)[""]  # noqa: B023
        rows.append({"Boxes": len(boxes), "us a frame": 1e6 * seconds, "us a box": 1e6 * seconds / len(boxes)})
    print_table("Tracking a crowd", rows)


def processor_seconds(command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def streams(data, folder):
    """Eight files at once, less the same command's start on one frame each. Receiving from a network is not in it."""
    paths, _ = pets(data)
    (folder / "list").write_text("".join(f"file '{path.resolve()}'\n" for path in paths))
    encoding = ["-s", "1280x720", "-pix_fmt", "yuv420p", "-c:v", "libx264", "-preset", "veryfast", "-bf", "0"]
    scenes = {"People walking": "null", "Nothing moving": "trim=end_frame=1,loop=-1:1,noise=alls=4:allf=t"}
    rows, copies = [], 8
    for scene, effect in scenes.items():
        clip, first = folder / f"{scene}.mp4", folder / f"{scene} start.mp4"
        reading = ["ffmpeg", "-v", "error", "-r", "15", "-f", "concat", "-safe", "0", "-i", folder / "list"]
        subprocess.run(
            [*reading, "-vf", effect, "-frames:v", "450", *encoding, "-g", "30", "-b:v", "2M", clip], check=True
        )
        subprocess.run(["ffmpeg", "-v", "error", "-i", clip, "-frames:v", "1", "-c", "copy", first], check=True)
        counting = [sys.executable, "-m", "sparsight", "count", MODEL, "--line", "door=640,0,640,720"]
        processor_seconds([*counting, first])  # which compiles
        wall, busy = np.subtract(*(processor_seconds([*counting, *[path] * copies]) for path in (clip, first)))
        with open_source(clip) as source:
            start = time.process_time()
            frames = sum(1 for _ in source)
            decoding = (time.process_time() - start) / frames
        rows.append(
            {
                "Scene": scene,
                "Streams": copies * frames / wall / 15,
                "Processor ms a frame": 1e3 * busy / copies / frames,
                "Of that, decoding": f"{decoding * copies * frames / busy:.0%}",
            }
        )
    print_table(f"`count {MODEL}` on 720p H.264 at 15 frames and 2 Mbit a second", rows)


def stillness(data, _):
    image, detector = read_image(pets(data)[0][0]), Detector.load(MODEL)
    trackers = {"Scanned": Tracker(detector, skip_unchanged=False), "Unchanged": Tracker(detector)}
    times = fastest({name: lambda one=one: one.update(image) for name, one in trackers.items()}, rounds=50)
    print_table("A frame of 768x576, in us", [{name: 1e6 * seconds for name, seconds in times.items()}])


if __name__ == "__main__":
    run_parts([accuracy, crowds, streams, stillness], __doc__)
