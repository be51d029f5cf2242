"""The demo's page, in Chromium."""

import contextlib
import json
import re
import shlex
import subprocess

import cv2
import pytest
from playwright.sync_api import expect
from support import SPARSIGHT, free_port, needs, portrait, run, serve_stream, write_clip

pytestmark = needs("chromium", "ffmpeg")
expect.set_options(timeout=120_000)  # only to end a hang


@contextlib.contextmanager
def demo_at(*arguments):
    """Yields the process, and its page's address."""
    command = [*SPARSIGHT, "demo", *map(str, arguments), "--view", "browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        try:
            yield demo, next(line for line in demo.stderr if line.startswith("Open ")).split()[1]
        finally:
            demo.kill()


@pytest.fixture
def tab(page):
    context = page.context.browser.new_context(permissions=["clipboard-read"])
    opened, errors = context.new_page(), []
    opened.set_default_timeout(120_000)
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    context.close()
    assert not errors


def button(tab, name):
    return tab.get_by_role("button", name=name, exact=True)


def on_screen(tab, x, y):
    """A pixel of the 320x240 clip."""
    stage = tab.locator("#stage").bounding_box()
    return stage["x"] + x * stage["width"] / 320, stage["y"] + y * stage["height"] / 240


def test_a_clip_waits_for_its_viewer_loops_and_is_saved_once_to_play_in_a_browser(tab, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", 10)
    with demo_at("face-cascade", "--source", clip, "--save", tmp_path / "saved.mp4") as (demo, url):
        state = tab.request.get(f"{url}state").json()
        assert state["figures"] is None and state["status"] in ("compiling", "waiting")
        tab.goto(url)
        expect(tab.locator("#source")).to_contain_text("lap")
        expect(tab.get_by_role("status")).to_have_text("Playing")
        expect(button(tab, "Faster")).to_be_hidden()
        tab.keyboard.press("Escape")
        button(tab, "Pause").focus()
        tab.keyboard.press("Space")
        tab.keyboard.press("+")  # controls arrive in order, so a second pause would have come before this
        expect(tab.locator("#command")).to_contain_text("--threshold")
        expect(tab.get_by_role("status")).to_have_text("Paused")
        button(tab, "Quit").click()
        assert demo.wait(60) == 0 and re.fullmatch(r"(Compiling.*\n)?Summary.*\n", demo.stderr.read())
        expect(tab.get_by_role("status")).to_have_text("The demo has stopped")
    tab.goto((tmp_path / "saved.mp4").as_uri())
    tab.wait_for_function("document.querySelector('video').readyState >= 2")
    assert tab.evaluate("document.querySelector('video').duration") == pytest.approx(0.4, abs=0.01)


def test_the_front_and_the_threshold_work_while_paused(tab, fixed_run, clip):
    with demo_at(fixed_run, "--source", clip, "--token", "a long secret/&") as (_, url):
        tab.goto(url.partition("#")[0])
        expect(tab.get_by_role("status")).to_contain_text("token")
        tab.evaluate("window.kept = true")
        tab.goto(url)
        expect(tab.locator("#boxes")).to_contain_text("face #")
        assert tab.evaluate("window.kept")
        tab.keyboard.press("Space")
        expect(tab.get_by_role("status")).to_have_text("Paused")
        tab.get_by_role("button", name="Member 10").click()
        for text in "10: 30.0%", "20: 20.0%":
            expect(tab.locator(".member")).to_contain_text(text)
            button(tab, "More accurate").click()
        expect(tab.locator(".member")).to_contain_text("30: 15.0%")
        expect(button(tab, "More accurate")).to_be_disabled()
        expect(tab.locator("#facts")).to_contain_text(re.compile(r"Frames measured[1-3]\D"))
        dots = [dot.bounding_box() for dot in tab.locator(".dots button").all()]
        assert dots[0]["x"] < dots[1]["x"] < dots[2]["x"] and dots[0]["y"] < dots[1]["y"] < dots[2]["y"]
        for threshold, boxes in ("1", 0), ("0.5", 1):
            tab.get_by_role("slider").fill(threshold)
            expect(tab.locator(".threshold")).to_have_text(f"{float(threshold):.2f}")
            expect(tab.locator("#boxes div")).to_have_count(boxes)


def test_drawn_shapes_count_and_their_command_runs(tab, fixed_run, clip, tmp_path):
    with demo_at(fixed_run, "--source", clip) as (_, url):
        tab.goto(url)
        tab.get_by_placeholder("Name").click()
        tab.keyboard.type("<b>q's door")
        button(tab, "Draw a line").click()
        tab.mouse.move(*on_screen(tab, 170, 10))
        tab.mouse.down()
        tab.mouse.move(*on_screen(tab, 170, 230))
        tab.mouse.up()
        expect(tab.locator("#shapes li")).to_have_count(1)
        button(tab, "Draw a zone").click()
        for corner in (20, 20), (160, 20), (160, 220), (20, 220), (20, 20):
            tab.mouse.click(*on_screen(tab, *corner))
        expect(tab.locator("#shapes li").first).to_contain_text(re.compile(r"<b>q's doorleft [1-9]\d*, right 0"))
        expect(tab.locator("#shapes li").last).to_contain_text(re.compile(r"zone1enter [1-9]"))
        button(tab, "Copy the command").click()
        command = tab.evaluate("navigator.clipboard.readText()")
        button(tab, "Remove zone1").click()
        expect(tab.locator("#shapes li")).to_have_count(1)
    assert "=170,10,170,230" in command and "zone1=20,20,160,20,160,220,20,220" in command
    selecting, counting = (shlex.split(one)[1:] for one in command.split(" && "))
    run(*selecting, cwd=tmp_path)
    events = [json.loads(line) for line in run(*counting, cwd=tmp_path).stdout.splitlines()]
    assert [event["event"] for event in events] == ["enter", "leave", "left"] and events[-1]["name"] == "<b>q's door"


def test_an_image_is_held_and_is_legible_on_a_phone(tab, tmp_path):
    cv2.imwrite(str(tmp_path / "photo.png"), portrait())
    tab.set_viewport_size({"width": 390, "height": 800})
    with demo_at("face-cascade", "--source", tmp_path / "photo.png") as (_, url):
        tab.goto(url)
        expect(tab.get_by_role("status")).to_have_text("Still image")
        expect(tab.locator("#parts")).to_contain_text("stage 1")
        expect(tab.locator("#boxes")).to_contain_text("face")
        for name in "Pause", "Draw a line":
            expect(button(tab, name)).to_be_hidden()
        sizes = tab.evaluate("[...document.querySelectorAll('body *')].map((one) => getComputedStyle(one).fontSize)")
        assert min(float(size.removesuffix("px")) for size in sizes) >= 12
        assert tab.evaluate("document.documentElement.scrollWidth") <= 390
        tab.get_by_role("slider").fill("1")
        expect(tab.locator("#boxes div")).to_have_count(0)


def test_a_lost_stream_is_told_from_a_pause(tab, tmp_path):
    port = free_port()
    server = serve_stream(write_clip(tmp_path / "clip.mp4", 25, options=["-g", "5"]), port)
    try:
        address = f"http://127.0.0.1:{port}/live?key=hunter2"
        with demo_at("face-cascade", "--source", address, "--line", "door=170,0,170,240") as (_, url):
            tab.goto(url)
            expect(tab.get_by_role("status")).to_have_text("Live")
            expect(tab.locator("#concealed")).to_be_visible()
            server.kill()
            expect(tab.get_by_role("status")).to_have_text("Waiting for the source")
            assert "hunter" not in tab.content() + tab.request.get(f"{url}state").text()
    finally:
        server.kill(), server.wait()
