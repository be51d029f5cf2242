import json
import signal
import subprocess
import time

import cv2
import numpy as np
import pytest
from support import (
    SPARSIGHT,
    eventually,
    free_port,
    interruptible,
    moving_portrait,
    needs,
    portrait,
    refusal,
    run,
    run_json,
    serve_stream,
    write_clip,
)

from sparsight.runtime.media.video import open_source, without_secrets

pytestmark = needs("ffmpeg")


def probe(path):
    command = ["ffprobe", "-v", "error", "-count_frames", "-show_streams", "-of", "json", path]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["streams"][0]


def test_a_saved_video_has_every_frame_at_the_sources_rate(tmp_path):
    clip = write_clip(tmp_path / "in \u00e4.mp4", 24, "30000/1001", (400, 400))
    lines = run_json("demo", "face", "car", "--source", clip, "--save", tmp_path / "out.mp4")
    assert [line["frame"] for line in lines] == list(range(24)) and all("face" in line["labels"] for line in lines[2:])
    timings = lines[-1]["timings_ms"]
    assert {"capture", "face features", "face stage 1", "car stage 2", "drawing"} <= set(timings)
    assert sum(value for name, value in timings.items() if " " in name) == pytest.approx(
        lines[-1]["latency_ms"], abs=0.01
    )
    saved = probe(tmp_path / "out.mp4")
    numerator, denominator = map(int, saved["avg_frame_rate"].split("/"))
    assert saved["nb_read_frames"] == "24" and numerator / denominator == pytest.approx(30000 / 1001, rel=1e-5)
    assert "exists" in refusal("demo", "--source", clip, "--save", tmp_path / "out.mp4")
    assert "is the source" in refusal("demo", "--source", clip, "--save", clip, "--force")


def test_ctrl_c_finishes_the_video(tmp_path):
    clip = write_clip(tmp_path / "short.mp4", 10)
    subprocess.run(
        ["ffmpeg", "-v", "error", "-stream_loop", "5000", "-i", clip, "-c", "copy", tmp_path / "long.mp4"], check=True
    )
    command = [*SPARSIGHT, "demo", "--source", tmp_path / "long.mp4", "--save", tmp_path / "out.mkv", "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=interruptible
    ) as demo:
        for _ in range(30):
            demo.stdout.readline()
        demo.send_signal(signal.SIGINT)
        errors = demo.communicate()[1]
    assert (
        demo.returncode == 0
        and "Summary" in errors
        and 30 <= int(probe(tmp_path / "out.mkv")["nb_read_frames"]) < 50_000
    )


def test_phone_video_comes_out_upright(tmp_path):
    sideways = write_clip(tmp_path / "sideways.mp4", 3, options=["-vf", "transpose=clock"])
    new = subprocess.run(
        ["ffmpeg", "-v", "quiet", "-display_rotation", "90", "-i", sideways, "-c", "copy", tmp_path / "phone.mp4"]
    )
    if new.returncode:  # FFmpeg before 6
        subprocess.run(
            [
                "ffmpeg",
                "-v",
                "error",
                "-i",
                sideways,
                "-c",
                "copy",
                "-metadata:s:v",
                "rotate=90",
                tmp_path / "phone.mp4",
            ],
            check=True,
        )
    with open_source(tmp_path / "phone.mp4") as source:
        assert np.abs(next(iter(source)).image.astype(int) - moving_portrait(1)[0]).mean() < 6


def test_frames_of_changing_size_are_handled(tmp_path):
    (tmp_path / "frames").mkdir()
    for index, side in enumerate([512, 123, 1200]):
        cv2.imwrite(
            str(tmp_path / f"frames/{index}.png"),
            cv2.resize(portrait(), (side + 1, side), interpolation=cv2.INTER_AREA),
        )
    lines = run_json("demo", "--source", tmp_path / "frames", "--save", tmp_path / "out.avi")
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


def test_a_password_never_shows(tmp_path):
    port = free_port()
    url = f"http://admin:hunter2@127.0.0.1:{port}/live?key=hunter3"
    failed = run("demo", "--source", url, "--json", status=2)
    with serve_stream(write_clip(tmp_path / "clip.mp4", 25, options=["-g", "5"]), port) as server:
        worked = run("demo", "--source", url, "--json", "--view", "none", "--frames", 5, "--save", tmp_path / "out.mp4")
        server.kill()
    assert "cannot open the stream" in failed.stderr and len(worked.stdout.splitlines()) == 5
    assert "hunter" not in failed.stderr + worked.stdout + worked.stderr
    assert "hunter" not in without_secrets("rtsp://a:hunter/2@x@cam/1") + without_secrets(
        'rtspsrc user-pw="hunter 2" ! appsink'
    )


def test_a_live_source_gives_the_newest_frame_and_outlives_its_server(tmp_path):
    clips = [
        write_clip(tmp_path / f"{size[0]}.mp4", 25, size=size, options=["-g", "5"]) for size in ((320, 240), (160, 120))
    ]
    port = free_port()
    server = serve_stream(clips[0], port)
    try:
        with open_source(f"http://127.0.0.1:{port}/live") as source:
            frames = iter(source)
            before = next(frames).number
            time.sleep(1)
            assert next(frames).number > before + 1
            for width, clip in zip((160, 320), clips[::-1], strict=True):
                server.kill(), server.wait()
                server = serve_stream(clip, port, waiting=False)
                eventually(lambda width=width: next(frames).image.shape[1] == width)
    finally:
        server.kill(), server.wait()
