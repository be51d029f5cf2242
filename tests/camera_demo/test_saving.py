import json
import signal
import subprocess

import cv2
import pytest
from support import (
    SPARSIGHT,
    interruptible,
    needs,
    portrait,
    refusal,
    run,
    run_json,
    write_clip,
)

pytestmark = needs("ffmpeg")


def probe(path):
    command = ["ffprobe", "-v", "error", "-count_frames", "-show_streams", "-of", "json", path]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["streams"][0]


def test_a_saved_video_has_every_frame_at_the_sources_rate(tmp_path):
    clip = write_clip(tmp_path / "in \u00e4.mp4", 24, "30000/1001", (400, 400))
    lines = run_json("demo", "face-cascade", "car-cascade", "--source", clip, "--save", tmp_path / "out.mp4")
    assert [line["frame"] for line in lines] == list(range(24)) and all("face" in line["labels"] for line in lines[2:])
    timings = lines[-1]["timings_ms"]
    assert {"capture", "face features", "face stage 1", "car stage 2", "drawing"} <= set(timings)
    assert sum(value for name, value in timings.items() if " " in name) == pytest.approx(
        lines[-1]["latency_ms"], abs=0.01
    )
    saved = probe(tmp_path / "out.mp4")
    assert (saved["codec_name"], saved["pix_fmt"]) == ("h264", "yuv420p")
    numerator, denominator = map(int, saved["avg_frame_rate"].split("/"))
    assert saved["nb_read_frames"] == "24" and numerator / denominator == pytest.approx(30000 / 1001, rel=1e-5)
    assert "exists" in refusal("demo", "--source", clip, "--save", tmp_path / "out.mp4")
    assert "is the source" in refusal("demo", "--source", clip, "--save", clip, "--force")


@pytest.mark.parametrize(
    ("stop", "name"), [("SIGINT", "out.mkv"), ("SIGHUP", "out.mp4"), ("SIGKILL", "out.mp4"), ("SIGKILL", "out.mkv")]
)
def test_a_recording_survives_the_end_of_the_program(tmp_path, stop, name):
    clip = write_clip(tmp_path / "short.mp4", 10)
    subprocess.run(
        ["ffmpeg", "-v", "error", "-stream_loop", "500", "-i", clip, "-c", "copy", tmp_path / "long.mp4"], check=True
    )
    command = [*SPARSIGHT, "demo", "face-cascade", "--source", tmp_path / "long.mp4", "--save", tmp_path / name]
    with subprocess.Popen(
        [*command, "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=interruptible
    ) as demo:
        for _ in range(40):
            demo.stdout.readline()
        demo.send_signal(getattr(signal, stop))
        errors = demo.communicate()[1]
    killed = stop == "SIGKILL"  # which loses the last half second
    assert killed or (demo.returncode == 0 and "Summary" in errors)
    assert 40 - 15 * killed <= int(probe(tmp_path / name)["nb_read_frames"]) < 5000


def test_frames_of_changing_size_are_handled(tmp_path):
    (tmp_path / "frames").mkdir()
    for index, side in enumerate([512, 123, 1200]):
        cv2.imwrite(
            str(tmp_path / f"frames/{index}.png"),
            cv2.resize(portrait(), (side + 1, side), interpolation=cv2.INTER_AREA),
        )
    lines = run_json("demo", "face-cascade", "--source", tmp_path / "frames", "--save", tmp_path / "out.avi")
    assert [len(line["boxes"]) for line in lines] == [1, 1, 1] and probe(tmp_path / "out.avi")["nb_read_frames"] == "3"


def test_a_truncated_file_is_named_and_its_frames_are_kept(tmp_path):
    content = write_clip(tmp_path / "whole.avi", 60, options=["-c:v", "mjpeg"]).read_bytes()
    (tmp_path / "cut.avi").write_bytes(content[: len(content) // 2])
    done = run("demo", "--source", tmp_path / "cut.avi", "--save", tmp_path / "out.mp4", "--json", status=2)
    assert "truncated" in done.stderr and 10 < len(done.stdout.splitlines()) == int(
        probe(tmp_path / "out.mp4")["nb_read_frames"]
    )


def test_a_file_that_is_no_video_and_a_missing_camera_are_named(tmp_path):
    for name in "notes.txt", "noise.mp4":
        (tmp_path / name).write_text("no video at all\n" * 500)
        assert "neither an image nor a video" in refusal("demo", "--source", tmp_path / name, "--json")
    assert "--source clip.mp4" in refusal("demo", "--source", "63")
