"""No password or key is ever printed. Nothing here connects to anything."""

import signal
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparsight import cli
from sparsight.runtime.media.addresses import conceal, reveal, shown_name

NAMES = {
    "rtsp://admin:hunter2@camera.test:554/door": "rtsp://camera.test:554/door",
    "rtsp://admin:hunter 2 hunter@camera.test/door": "rtsp://camera.test/door",
    "rtsp://admin:hunter/2@hunter@camera.test/door": "rtsp://camera.test/door",
    "rtsp://admin:hunter?2@camera.test/door": "rtsp://***",
    "rtsp://admin:2/hunter?2@camera.test/door": "rtsp://***",
    "https://camera.test/door?key=hunter@hunter&b=hunter 2": "https://camera.test/door",
    "http://admin:hunter@[::1]:80/door?key=a@hunter": "http://[::1]:80/door",
    "rtsp://camera.test/user=admin&password=hunter2&channel=1": "rtsp://camera.test",
    "rtsp:/admin:hunter2@camera.test/door": "rtsp:/camera.test/door",
    "rtsp//admin:hunter2@camera.test/door": "rtsp//camera.test/door",
    "rtsp:admin:hunter2@camera.test/door": "camera.test/door",
    "admin:hunter2@camera.test/door": "camera.test/door",
    "camera.test/door?auth=hunter2": "camera.test/door",
    "rtsp://admin:hunter2": "rtsp://***",
    'rtspsrc location=rtsp://camera.test user-pw="hunter 2" ! appsink': "rtspsrc ! ...",
}


@pytest.mark.parametrize("address", NAMES)
def test_an_address_is_shown_by_its_host_and_path(address):
    assert shown_name(address) == NAMES[address]


@given(
    st.sampled_from(["rtsp://", "rtsp:/", "rtsp//", "rtps://", "rtsp;//", ""]),
    *[st.lists(st.sampled_from(["hunter", *" @:/?#&=;%'\"\\!1", " ! "]), max_size=6).map("".join)] * 2,
)
def test_no_character_of_a_password_or_key_lets_it_show(scheme, password, key):
    assert "hunter" not in shown_name(f"{scheme}admin:{password}@camera.test/door?key={key}")


def test_files_keep_their_names_and_addresses_stay_apart():
    for name in "photos/me@2x.png", "what?.jpg", "C:\\clips\\a@b.mp4", "./12:30@lab", "45%:60%", "north pass=1,2,3,4":
        assert shown_name(name) == name
    addresses = [f"rtsp://camera.test/live?channel={number}" for number in (1, 2)]
    names = list(map(conceal, addresses))
    assert list(map(reveal, names)) == addresses and "channel" not in "".join(names)


@pytest.fixture
def output(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setenv("SPARSIGHT_ANNOUNCE_COMPILING", "0")

    def refused(*arguments):
        monkeypatch.setattr(sys, "argv", ["sparsight", *arguments])
        with pytest.raises(SystemExit, match="2"):
            cli.main()
        return "".join(capsys.readouterr()) + str(list(tmp_path.rglob("*")))

    return refused


@pytest.mark.parametrize(
    "line",
    [
        "URL",
        "demo URL",
        "demo --sauce=URL",
        "demo --source=URL",
        "demo --port URL",
        "demo --save URL",
        "detect URL clip.mp4",
        "detect face-cascade URL",
        "detect face-cascade clip.mp4 --band URL",
        "detect face-cascade clip.mp4 --mask URL",
        "classify URL URL",
        "front URL",
        "front run URL",
        "data URL",
        "optimize URL -o run --set URL",
        "export face-cascade -oURL",
    ],
)
def test_no_command_repeats_a_secret(output, line):
    address = "mistyped://admin:hunter 2@camera.test/door?key=a@hunter3"
    assert "hunter" not in output(*(word.replace("URL", address) for word in line.split()))


def test_an_address_that_the_shell_split_is_refused_whole(output):
    said = output("demo", "--source", "mistyped://admin:hunter", "hunter", "hunter@camera.test/door")
    assert "hunter" not in said and "quotes" in said
