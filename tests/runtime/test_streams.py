"""Live streams, from real servers on loopback."""

import contextlib
import functools
import http.server
import json
import socket
import subprocess
import threading

import pytest
from support import eventually, free_port, needs, run, serve_stream, write_clip

from sparsight import SparsightError
from sparsight.runtime.media.video import open_source

pytestmark = needs("ffmpeg")

PASSWORD = "hunter2"


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(
        list(map(str, command)), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def wait_for_line(server, words):
    assert any(words in line for line in server.stdout), f"the server ended before it said {words!r}"


@contextlib.contextmanager
def rtsp_camera(clip, port):
    """Plays the clip round and round, to readers that know the password. Its first keyframe has gone by."""
    settings = {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        **dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False),
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "admin", "pass": PASSWORD, "permissions": [{"action": "read"}]},
        ],
        "paths": {"all_others": {}},
    }
    clip.with_suffix(".yml").write_text(json.dumps(settings))
    playing = "-v", "quiet", "-re", "-stream_loop", -1, "-i", clip, "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp"
    with running("mediamtx", clip.with_suffix(".yml")) as server:
        wait_for_line(server, "[RTSP]")
        with running("ffmpeg", *playing, f"rtsp://127.0.0.1:{port}/door"):
            wait_for_line(server, "is publishing")
            yield


@needs("mediamtx")
def test_a_camera_with_rare_keyframes_opens_and_its_refusals_are_named(tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", 50, "5", options=["-g", "50", "-bf", "0"])  # a keyframe every 10 s
    port = free_port()
    with rtsp_camera(clip, port):
        address = f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/door?key=hunter3"
        done = run("demo", "face-cascade", "--source", address, "--json", "--view", "none", "--frames", 3)
        for wrong, cause in (address.replace(PASSWORD, "x"), "password"), (address.replace("door", "gate"), "path"):
            with pytest.raises(SparsightError, match=cause) as refusal, open_source(wrong):
                pass
            assert "hunter" not in str(refusal.value)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["source"] for line in lines] == [f"rtsp://127.0.0.1:{port}/door"] * 3
    assert "hunter" not in done.stdout + done.stderr


@needs("mediamtx")
def test_each_outage_and_recovery_is_reported(tmp_path):
    clips = {
        width: write_clip(tmp_path / f"{width}.mp4", 25, size=(width, 120), options=["-g", "5", "-bf", "0"])
        for width in (160, 320)
    }
    port, notes, seen = free_port(), [], []
    with contextlib.ExitStack() as stack:
        frames = None
        for outages, width in enumerate([160, 320, 160]):
            with rtsp_camera(clips[width], port):
                address = f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/door"
                frames = frames or iter(stack.enter_context(open_source(address, notify=notes.append)))
                seen.append(next(picture for picture in frames if picture.image.shape[1] == width))
            eventually(lambda outages=outages: sum("is lost" in note for note in notes) > outages)
    events = [note.split()[2] for note in notes if "keyframe" not in note]
    assert events == ["lost:", "back", "lost:", "back", "lost:"]
    assert seen[0].time < seen[1].time < seen[2].time and seen[0].number < seen[1].number < seen[2].number


def test_a_reader_that_falls_behind_gets_the_newest_frame(tmp_path):
    port = free_port()
    server = serve_stream(write_clip(tmp_path / "clip.mp4", 25, options=["-g", "5"]), port)
    try:
        with open_source(f"http://127.0.0.1:{port}/live") as source:
            frames = iter(source)
            first = next(frames)
            eventually(lambda: source._frames > first.number + 10)
            later = next(frames)
    finally:
        server.kill(), server.wait()
    assert later.number >= first.number + 10 and later.time > first.time


def test_a_file_on_a_web_server_gives_every_frame_and_ends(tmp_path):
    write_clip(tmp_path / "clip.mp4", 30, options=["-movflags", "faststart"])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with open_source(f"http://127.0.0.1:{server.server_port}/clip.mp4") as source:
            assert [picture.number for picture in source] == list(range(30))
        server.shutdown()


def test_a_closed_port_does_not_blame_the_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"rtsp://admin:{PASSWORD}@127.0.0.1:{closed.getsockname()[1]}/door"
        with pytest.raises(SparsightError, match="nothing listens"), open_source(address):
            pass
