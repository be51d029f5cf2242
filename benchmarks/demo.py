"""The demo loop: its rate with a browser watching, frame age, memory over a long run, and reconnecting."""

import contextlib
import resource
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import print_table, run_parts

from sparsight import Detector, load_model
from sparsight.camera_demo.browser import BrowserView
from sparsight.camera_demo.channels import Channel
from sparsight.camera_demo.counting_command import Invocation
from sparsight.camera_demo.loop import Demo
from sparsight.runtime.media.video import open_source

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import free_port, serve_stream, write_clip

VIEWER = """import http.client, sys
link, after = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1])), ""
for _ in range(20_000):
    link.request("GET", "/frame?after=" + after)
    reply = link.getresponse()
    reply.read()
    after = reply.getheader("X-Frame", after)
"""


def faces(source, build=Detector, **scan):
    return Demo(
        source,
        [Channel(load_model("face-cascade"), lambda model: build(model, timed=True), tracking=True, **scan)],
        "numba",
    )


def looped(clip, path, times):
    subprocess.run(["ffmpeg", "-v", "error", "-stream_loop", str(times), "-i", clip, "-c", "copy", path], check=True)
    return path


def rate(data, folder):
    """The viewer is a process that fetches frames as the page does."""
    clip, rows = looped(data / "faces/video/sister.mkv", folder / "long.mkv", 12), []
    for viewer in "none", "fetching", "stalled":
        with open_source(clip, rate=1000) as source, contextlib.ExitStack() as stack:
            demo = faces(source)
            view = stack.enter_context(contextlib.closing(BrowserView(demo, Invocation(["face"], source.name))))
            view.has_viewer = True
            port = int(view.url.split(":")[2].strip("/"))
            if viewer == "fetching":
                stack.callback(subprocess.Popen([sys.executable, "-c", VIEWER, str(port)]).kill)
            if viewer == "stalled":
                stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(
                    b"GET /frame HTTP/1.1\r\nHost: localhost\r\n\r\n" * 500
                )
            demo.run(view)
        summary = demo.timings.summary()
        rows.append(
            {
                "Browser": viewer,
                "Frames a second": summary["fps"],
                "Detection, ms": summary["detection_ms"],
                "Drawing, ms": summary["drawing_ms"],
            }
        )
    print_table("Faces at 640x480, played at up to 1000 frames a second, decoding included", rows)


def age(_, folder):
    class Slowed(Detector):
        def detect(self, *arguments, **options):
            time.sleep(0.1)
            return super().detect(*arguments, **options)

    port = free_port()
    with serve_stream(write_clip(folder / "clip.mp4", 50, size=(640, 480), options=["-g", "10"]), port) as server:
        with open_source(f"http://127.0.0.1:{port}/live") as source:
            (demo := faces(source, Slowed)).run(max_frames=80)
        server.kill()
    print_table(
        "A slowed detector on a stream of 25 frames a second; age runs from decoding to drawing",
        [demo.timings.summary()],
    )


def memory(_, folder):
    clip, marks = looped(write_clip(folder / "clip.mp4", 50, size=(192, 144)), folder / "long.mp4", 2000), []

    def report(record):
        if record["frame"] in (15_000, 50_000, 99_999):
            resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
            marks.append({"Frame": record["frame"] + 1, "Resident MB": resident / 1e6})

    with open_source(clip) as source:
        faces(source, min_size=48).run(report=report, max_frames=100_000)
    print_table("Memory over a long run at 192x144", marks)


def reconnecting(_, folder):
    clip, port, delays = write_clip(folder / "clip.mp4", 50, options=["-g", "10"]), free_port(), []
    server = serve_stream(clip, port)
    with open_source(f"http://127.0.0.1:{port}/live") as source:
        for pause in np.linspace(0, 2, 20):
            server.kill(), server.wait()
            time.sleep(0.3 + pause)
            start, server = time.perf_counter(), serve_stream(clip, port, waiting=False)
            delays.append(next(picture.captured for picture in source if picture.captured > start) - start)
        server.kill(), server.wait()
    print_table(
        "Seconds from a server's restart to the next frame",
        [{"Restarts": len(delays), "Median": np.median(delays), "Most": max(delays)}],
    )


if __name__ == "__main__":
    run_parts([rate, age, memory, reconnecting], __doc__)
