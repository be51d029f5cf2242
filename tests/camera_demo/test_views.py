import contextlib
import http.client
import json
import os
import socket
import subprocess
import types

import pytest
from support import SPARSIGHT, eventually, moving_portrait, needs, refusal, write_clip

from sparsight import Detections, Detector, Run
from sparsight.camera_demo.browser import BrowserView
from sparsight.camera_demo.channels import Channel
from sparsight.camera_demo.loop import Demo

GUI_OPENCV = os.environ.get("SPARSIGHT_TEST_GUI_OPENCV", "")


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    subprocess.run(
        [
            "ffmpeg",
            "-v",
            "error",
            "-stream_loop",
            "2000",
            "-i",
            write_clip(folder / "short.mp4", 10, size=(640, 480)),
            "-c",
            "copy",
            folder / "long.mp4",
        ],
        check=True,
    )
    return folder / "long.mp4"


@contextlib.contextmanager
def running_demo(tmp_path, *arguments, **options):
    """Yields the process, and a function that gives its latest line of JSON."""
    with (
        (tmp_path / "lines").open("w") as lines,
        subprocess.Popen(
            [*SPARSIGHT, "demo", *map(str, arguments), "--json"],
            stdout=lines,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        ) as demo,
    ):

        def latest():
            assert demo.poll() is None, demo.stderr.read()
            complete = (tmp_path / "lines").read_text().split("\n")[:-1]
            return json.loads(complete[-1]) if complete else {"members": [], "frame": -1}

        try:
            yield demo, latest
        finally:
            demo.kill()


@needs("chromium", "ffmpeg")
def test_the_page_shows_video_and_moves_along_the_front(long_clip, run_folder, tmp_path, page):
    ids = [member.id for member in Run.load(run_folder).front]
    with running_demo(
        tmp_path,
        run_folder,
        "--source",
        long_clip,
        "--view",
        "browser",
        "--min-size",
        150,
        "--token",
        "a long secret/&",
    ) as (demo, latest):
        url = next(line for line in demo.stderr if line.startswith("Open ")).split()[1]
        page.goto(url)
        page.wait_for_function("Number(document.querySelector('canvas').dataset.frame) > 5", timeout=120_000)
        assert page.evaluate("document.querySelector('canvas').width") == 640
        for _ in ids:
            page.keyboard.press("]")
        eventually(lambda: latest()["members"] == ids[-1:])
        page.locator("canvas").click(position={"x": 12, "y": 168})  # the top left of the front: its fastest member
        eventually(lambda: latest()["members"] == ids[:1])
        page.get_by_role("button", name="quit").click()
        assert demo.wait(60) == 0 and "Summary" in demo.stderr.read()


@needs("Xvfb", "xdotool", "ffmpeg")
@pytest.mark.skipif(
    not GUI_OPENCV and not os.environ.get("CI"), reason="needs opencv-python in the folder SPARSIGHT_TEST_GUI_OPENCV"
)
def test_the_window_takes_keys_and_clicks(long_clip, run_folder, tmp_path):
    ids = [member.id for member in Run.load(run_folder).front]
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, text=True) as screen:
        environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}", "PYTHONPATH": GUI_OPENCV}

        def xdotool(*words):
            return subprocess.run(
                ["xdotool", *map(str, words)], env=environment, capture_output=True, text=True
            ).stdout.split()

        try:
            with running_demo(
                tmp_path, run_folder, "--source", long_clip, "--view", "auto", "--min-size", 150, env=environment
            ) as (demo, latest):
                eventually(lambda: latest()["frame"] > 5)
                window = eventually(lambda: xdotool("search", "--onlyvisible", "--name", "Sparsight"))[0]
                xdotool("windowfocus", window, "mousemove", "--window", window, 400, 300)
                eventually(lambda: xdotool("key", "bracketright") is None or latest()["members"] == ids[-1:])
                eventually(
                    lambda: (
                        xdotool("mousemove", "--window", window, 12, 168, "click", 1) is None
                        or latest()["members"] == ids[:1]
                    )
                )
                xdotool("key", "q")
                assert demo.wait(60) == 0
        finally:
            screen.terminate()


@pytest.fixture
def view():
    with contextlib.closing(BrowserView(demo := Demo(None, [], "numba"))) as served:
        served.show(moving_portrait(1, (1920, 1080))[0])
        yield types.SimpleNamespace(demo=demo, served=served, port=int(served.url.split(":")[2].strip("/")))


def status(port, method, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    with contextlib.closing(connection):
        return connection.getresponse().status


def test_the_server_checks_host_and_origin(view):
    assert view.served.url.startswith("http://127.0.0.1:")
    assert status(view.port, "GET", "/frame") == status(view.port, "GET", "/", Host=f"localhost:{view.port}") == 200
    assert status(view.port, "GET", "/frame", Host=f"rebound.example:{view.port}") == 403
    for origin in "http://other.example", "null", "http://127.0.0.1:1":
        assert status(view.port, "POST", "/control", '{"key": "q"}', Origin=origin) == 403
    assert status(view.port, "POST", "/control", "junk") == 400 and not view.demo.stopping
    assert (
        status(view.port, "POST", "/control", '{"key": "q"}', Origin=f"http://127.0.0.1:{view.port}") == 204
        and view.demo.stopping
    )


def test_a_token_guards_frames_and_is_needed_beyond_loopback(long_clip):
    with contextlib.closing(BrowserView(Demo(None, [], "numba"), token="a-long-secret")) as served:
        port = int(served.url.split(":")[2].split("/")[0])
        assert status(port, "GET", "/frame") == status(port, "POST", "/control", "{}", X_Token="a-wrong-secret") == 403
        assert status(port, "POST", "/control", "{}", X_Token="a-long-secret") == 204
    assert "needs --token" in refusal("demo", "--source", long_clip, "--view", "browser", "--host", "0.0.0.0")


def test_a_stalled_browser_holds_up_nobody(view):
    with socket.create_connection(("127.0.0.1", view.port)) as stalled:
        stalled.sendall(f"GET /frame HTTP/1.1\r\nHost: 127.0.0.1:{view.port}\r\n\r\n".encode() * 200)
        for frame in moving_portrait(100):
            view.served.show(frame)
        assert status(view.port, "GET", "/frame") == 200


def test_a_budget_settles_on_the_dearest_member_that_fits(run_folder, monkeypatch):
    run, clock, slowness = Run.load(run_folder), [0.0], [1.0]
    seconds = {member.connections: member.latency_ns * 1e-5 for member in run.front}

    class Timed(Detector):
        def detect(self, *_, **__):
            clock[0] += seconds[self.model.network.connections] * slowness[0]
            return Detections(None, [], judged=(1,))

    monkeypatch.setattr("sparsight.camera_demo.channels.time", types.SimpleNamespace(perf_counter=lambda: clock[0]))
    channel = Channel(run, Timed, tracking=False, budget_seconds=max(seconds.values()) * 1.2)
    for slowness[0], position in (1, len(run.front) - 1), (50, 0), (1, len(run.front) - 1):
        for _ in range(30):
            channel.look(None)
        assert channel.position == position
