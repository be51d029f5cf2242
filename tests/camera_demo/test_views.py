import contextlib
import http.client
import json
import os
import socket
import subprocess
import types

import numpy as np
import pytest
from support import SPARSIGHT, eventually, moving_portrait, needs, refusal

from sparsight import Detections, Detector, Run, load_model
from sparsight.camera_demo.browser import BrowserView
from sparsight.camera_demo.channels import Channel
from sparsight.camera_demo.counting_command import Invocation
from sparsight.camera_demo.loop import Demo, Look
from sparsight.camera_demo.timings import FrameTiming, Timings
from sparsight.runtime.media.pictures import Picture, Source
from sparsight.runtime.media.video import open_source

GUI_OPENCV = os.environ.get("SPARSIGHT_TEST_GUI_OPENCV", "")


def place_of_fastest_member(run_folder, clip):
    """Where the overlay draws it."""
    channel = Channel(Run.load(run_folder), lambda model: Detector(model, timed=True), tracking=True)
    with open_source(clip) as source:
        (demo := Demo(source, [channel], "numba")).run(max_frames=1)
    return demo.overlay.dots[0][:2]


@needs("Xvfb", "xdotool", "ffmpeg")
@pytest.mark.skipif(
    not GUI_OPENCV and not os.environ.get("CI"), reason="needs opencv-python in the folder SPARSIGHT_TEST_GUI_OPENCV"
)
def test_the_window_takes_keys_and_clicks(long_clip, fixed_run, tmp_path):
    fastest = place_of_fastest_member(fixed_run, long_clip)
    with contextlib.ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, text=True, **options))
            stack.callback(process.terminate)
            return process

        screen = start("Xvfb", "-displayfd", "1", "-nolisten", "tcp", stdout=subprocess.PIPE)
        environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}", "PYTHONPATH": GUI_OPENCV}
        lines = stack.enter_context((tmp_path / "lines").open("w"))
        arguments = "demo", fixed_run, "--source", long_clip, "--view", "auto", "--json"
        demo = start(*SPARSIGHT, *arguments, stdout=lines, env=environment)

        def xdotool(*words):
            return subprocess.run(["xdotool", *map(str, words)], env=environment, capture_output=True).stdout.split()

        def member_after(*words):
            xdotool(*words)
            assert demo.poll() is None
            complete = (tmp_path / "lines").read_text().split("\n")[:-1]
            return complete and json.loads(complete[-1])["members"]

        eventually(lambda: member_after("version"))
        window = eventually(lambda: xdotool("search", "--onlyvisible", "--name", "Sparsight"))[0].decode()
        xdotool("windowfocus", window, "mousemove", "--window", window, 400, 300)
        eventually(lambda: member_after("key", "bracketright") == [30])
        eventually(lambda: member_after("mousemove", "--window", window, *fastest, "click", 1) == [10])
        xdotool("key", "q")
        assert demo.wait(60) == 0


@contextlib.contextmanager
def served(token=None):
    source = Source()
    source.name = "clip.mp4"
    demo = Demo(source, [Channel(load_model("face-cascade"), Detector, tracking=False)], "numba")
    with contextlib.closing(BrowserView(demo, Invocation(["face"], source.name), token=token)) as view:

        def show(image):
            view.show(Look(Picture(image, source.name, 0, 0, 0.04, 0, 0), [], False, False, 0), None)

        show(moving_portrait(1, (2560, 1440))[0])
        assert view.url.startswith("http://127.0.0.1:")
        yield types.SimpleNamespace(controls=demo.controls, show=show, port=int(view.url.split(":")[2].split("/")[0]))


def status(port, method, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    with contextlib.closing(connection):
        return connection.getresponse().status


def test_the_server_checks_host_origin_and_controls():
    with served() as view:
        port = view.port
        assert status(port, "GET", "/frame") == status(port, "GET", "/", Host=f"localhost:{port}") == 200
        assert status(port, "GET", "/frame", Host=f"rebound.example:{port}") == 403
        for origin in "http://other.example", "null", "http://127.0.0.1:1":
            assert status(port, "POST", "/control", '{"key": "q"}', Origin=origin) == 403
        for junk in "junk", '{"channel": 1, "position": 0}', '{"add": {"name": "a", "points": [[1, 1]]}}':
            assert status(port, "POST", "/control", junk) == 400
        assert not view.controls.stopping
        assert status(port, "POST", "/control", '{"key": "q"}', Origin=f"http://127.0.0.1:{port}") == 204
        assert view.controls.stopping


def test_a_token_guards_all_but_the_page_and_is_needed_beyond_loopback(clip):
    with served("a-long-secret") as view:
        assert status(view.port, "GET", "/frame") == status(view.port, "GET", "/state") == 403
        assert status(view.port, "POST", "/control", "{}", X_Token="a-wrong-secret") == 403
        assert status(view.port, "POST", "/control", "{}", X_Token="a-long-secret") == 204
    assert "needs --token" in refusal("demo", "--source", clip, "--view", "browser", "--host", "0.0.0.0")


def test_a_stalled_browser_holds_up_nobody():
    with served() as view, socket.create_connection(("127.0.0.1", view.port)) as stalled:
        stalled.sendall(f"GET /frame HTTP/1.1\r\nHost: 127.0.0.1:{view.port}\r\n\r\n".encode() * 200)
        for frame in moving_portrait(100):
            view.show(frame)
        assert status(view.port, "GET", "/frame") == 200


def test_breaks_are_not_in_the_rate_and_a_new_member_has_new_figures():
    timings = Timings()
    for finished, unbroken in (0, False), (0.04, True), (51, False), (51.04, True):
        timings.add(FrameTiming({}, 0.002, 0.003, finished, False, (10,)), unbroken)
    timings.add(FrameTiming({}, 0.0001, 0.003, 51.08, True, (10,)), True)
    assert timings.figures().rate == pytest.approx(25) and timings.summary()["fps"] == 25
    assert timings.figures().latencies == [0.002] * 4 and timings.figures().unchanged == 0.2
    timings.add(FrameTiming({}, 0.005, 0.003, 51.12, False, (20,)), True)
    assert timings.figures().latencies == [0.005]


def test_the_status_says_compiling_and_that_is_not_in_a_frames_age(clip, monkeypatch):
    clock, statuses, ages = [0.0], [], []

    class SlowAtFirst(Detector):
        def detect(self, *arguments, **options):
            statuses.append(demo.status)
            clock[0] = 51.0
            return super().detect(*arguments, **options)

    for module in "camera_demo.loop", "camera_demo.timings", "runtime.media.clips":
        monkeypatch.setattr(f"sparsight.{module}.time", types.SimpleNamespace(perf_counter=lambda: clock[0]))
    with open_source(clip) as source:
        demo = Demo(source, [Channel(load_model("face-cascade"), SlowAtFirst, tracking=False)], "numba")
        demo.run(report=lambda line: ages.append(line["age_ms"]), max_frames=3)
    assert statuses.count("compiling") == 1 and statuses[0] == "compiling" and ages == [0, 0, 0]


def test_a_budget_settles_on_the_dearest_member_that_fits(fixed_run, monkeypatch):
    clock, slowness, image = [0.0], [1.0], np.zeros((8, 8), np.uint8)

    class Timed(Detector):
        def detect(self, *_, **__):
            clock[0] += {"10": 0.001, "20": 0.002, "30": 0.004}[self.model.card.origin[:2]] * slowness[0]
            return Detections(np.zeros((0, 4)), np.zeros(0))

    monkeypatch.setattr("sparsight.camera_demo.channels.time", types.SimpleNamespace(perf_counter=lambda: clock[0]))
    channel = Channel(Run.load(fixed_run), Timed, tracking=False, budget_seconds=0.005)
    for slowness[0], member in (1, 30), (50, 10), (2, 20), (1, 30):
        for _ in range(30):
            channel.get_ready(image, {})
            sighting = channel.look(image)
        assert sighting.member == member
