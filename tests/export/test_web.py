"""The WebAssembly export, in Node.js and on a page with a fake camera."""

import functools
import http.server
import json
import re
import shutil
import subprocess
import threading

import cv2
import numpy as np
import pytest
from random_networks import random_card, random_network
from support import needs, refusal, write_clip

import sparsight
from sparsight.export.bundle import export_model
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.detections import ious
from sparsight.runtime.media.images import read_image, sample_file

MARKUP = "</script><img src=x onerror=\"document.title='run'\">"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with `face` in it, and its address."""
    folder = tmp_path_factory.mktemp("site")
    done = export_model("face", folder, name="face", formats=["wasm"])
    assert "boxes identical" in done.checks["face.wasm"]
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield folder, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def with_camera(page, *flags):
    quiet = "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"
    arguments = [*quiet, "--use-fake-device-for-media-stream", *flags]
    return page.context.browser.browser_type.launch(executable_path=shutil.which("chromium"), args=arguments)


@needs("node", "chromium", "ffmpeg")
def test_the_page_finds_the_face_that_the_camera_shows(site, page, tmp_path):
    clip = write_clip(tmp_path / "camera.y4m", frames=1)
    expected = sparsight.Detector.load("face").detect(cv2.VideoCapture(str(clip)).read()[1])
    with with_camera(page, "--use-fake-ui-for-media-stream", f"--use-file-for-fake-video-capture={clip}") as browser:
        tab, requests = browser.new_page(), []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(site[1])
        line = tab.locator("#objects li").first.inner_text(timeout=120_000)
    width, height, x, y = map(int, re.fullmatch(r"face, \d+%: (\d+)x(\d+) at (\d+), (\d+)", line).groups())
    assert ious(np.array([[x, y, width, height]]), expected.xywh[:1]) > 0.8
    assert all(url.startswith(site[1]) for url in requests)


@needs("node", "chromium")
def test_a_refused_camera_is_explained(site, page):
    with with_camera(page, "--use-fake-ui-for-media-stream=deny") as browser:
        tab = browser.new_page()
        tab.goto(site[1])
        assert "not allowed" in tab.get_by_text("Cannot start").inner_text(timeout=120_000)


@needs("node", "chromium")
def test_a_large_image_is_shrunk_and_its_boxes_come_back_in_its_own_pixels(site, page):
    photo = cv2.resize(read_image(sample_file("astronaut.png")), (1024, 1024))
    cv2.imwrite(str(site[0] / "large.jpg"), photo)
    page.goto(site[1] + "large.jpg")
    box = page.evaluate("async () => (await (await import('./face.mjs')).load()).detect(document.images[0])[0]")
    found = np.array([[box[key] for key in ("x", "y", "width", "height")]])
    assert ious(found, sparsight.Detector.load("face").detect(photo).xywh[:1]) > 0.7


@needs("node", "chromium")
def test_names_stay_text_and_bad_arguments_are_refused(site, page):
    network = random_network(0, 2, widths=(8, 16), lateral=8, logit=-70)
    card = random_card(2, frame=(64, 48), data_terms=MARKUP)
    model, folder = ConvolutionModel(network, card).with_card(classes=(MARKUP, "b")), site[0] / "odd"
    export_model(model, folder, name="odd", formats=["wasm"])
    page.goto(site[1] + "odd/")
    assert MARKUP in page.inner_text("h1") and MARKUP in page.inner_text("small") and page.title() == "odd"
    script = """
        import { readFileSync } from "node:fs";
        import { labels, load } from "./odd.mjs";
        const detector = await load(readFileSync("odd.wasm"));
        const blank = (width, height) => ({ data: new Uint8Array(4 * width * height), width, height });
        const calls = [[blank(65, 8)], [{ ...blank(8, 8), width: 9 }], [blank(8, 8), { threshold: 2 }], [{}],
                       [blank(8, 8), { minSize: 9, maxSize: 5 }], [blank(0, 0)]];
        const results = calls.map((call) => { try { return detector.detect(...call) } catch (e) { return e.message } });
        console.log(JSON.stringify([labels, ...results]));
    """
    done = subprocess.run(["node", "--input-type=module", "-e", script], cwd=folder, capture_output=True, check=True)
    labels, *messages, nothing = json.loads(done.stdout)
    assert labels == [MARKUP, "b"] and nothing == []
    for message, cause in zip(messages, ["up to 64x48", "bytes", "0 to 1", "width", "heights"], strict=True):
        assert cause in message


def test_a_classifier_is_sent_to_onnx(model_file, tmp_path):
    assert "for detectors" in refusal("export", model_file, "-o", tmp_path, "--format", "wasm")
