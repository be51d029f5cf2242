import csv
import json
import subprocess

import cv2
import pytest
from support import moving_portrait, needs, run, run_json, write_clip

from sparsight import SparsightError
from sparsight.commands.count import parse_shapes

pytestmark = needs("ffmpeg")

DOOR = "door=170,0,170,240"  # the face's middle is at about x = 139 in frame 0, and moves a pixel in each


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clips") / "clip.mp4", 60)


def test_events_come_as_json_and_csv_with_totals(clip, tmp_path):
    table = tmp_path / "events.csv"
    done = run("count", "face-cascade", clip, "--line", DOOR, "--zone", "=1+1=0,0,160,0,160,240,0,240", "--csv", table)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(one["name"], one["event"]) for one in events] == [("=1+1", "enter"), ("=1+1", "leave"), ("door", "left")]
    frame = events[-1]["frame"]
    assert abs(frame - 33) < 5
    assert events[-1] == {
        "time": frame / 25,
        "frame": frame,
        "track": 1,
        "label": "face",
        "name": "door",
        "event": "left",
    }
    assert "door, face: left 1, right 0" in done.stderr
    assert [row["name"] for row in csv.DictReader(table.read_text().splitlines())] == ["'=1+1", "'=1+1", "door"]
    assert "exists" in run("count", "face-cascade", clip, "--csv", table, status=2).stderr


def test_sources_have_their_own_lines_and_one_that_fails_stops_no_other(clip, tmp_path):
    for number, frame in enumerate(moving_portrait(60)):
        cv2.imwrite(str(tmp_path / f"{number}.jpg"), frame)
    lines = "--line", f"1:{DOOR}", "--line", "2:gate=170,240,170,0", "--line", "3:far=900,0,900,99"
    done = run("count", "face-cascade", clip, tmp_path, clip, *lines, "--fps", 10, status=2)
    events = {one["source"]: one for one in map(json.loads, done.stdout.splitlines())}
    assert [events[str(source)]["event"] for source in (clip, tmp_path)] == ["left", "right"]
    assert all(one["time"] == one["frame"] / 10 for one in events.values()) and "far lies outside" in done.stderr


def test_detect_gives_times_and_labels(clip, tmp_path):
    slowing = ["-vf", r"select=eq(n\,0)+eq(n\,1)+eq(n\,50)", "-vsync", "vfr"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", clip, *slowing, tmp_path / "slow.mkv"], check=True)
    lines = run_json("detect", "face-cascade", tmp_path / "slow.mkv")
    assert [(one["frame"], one["time"], one["labels"]) for one in lines] == [
        (frame, time, ["face"]) for frame, time in enumerate([0, 0.04, 2])
    ]


def test_lines_are_read_as_people_type_them():
    for text in "door=1,2,3,4", " door = (1, 2), (3, 4) ", "\u201cdoor=1,\u00a02,3.0,4\u201d", "door=1,2;3,4":
        assert parse_shapes([text], 1, DOOR) == [{"door": [1, 2, 3, 4]}]
    for texts in ["1,2,3,4"], ["door=1,2,x,4"], [DOOR, DOOR], [f"2:{DOOR}"]:
        with pytest.raises(SparsightError):
            parse_shapes(texts, 1, DOOR)
