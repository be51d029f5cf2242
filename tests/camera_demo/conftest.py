import subprocess

import msgspec
import pytest
from support import write_clip

from sparsight import Run, load_model
from sparsight.runtime.models.archive import Member, RunInfo

# id, nanoseconds, error on D_test and on D_ext. The two sets disagree about the order, as real ones may.
MEMBERS = (10, 1e6, 0.3, 0.2), (20, 2e6, 0.2, 0.25), (30, 4e6, 0.15, 0.1), (40, 8e6, 0.16, 0.05)


@pytest.fixture(scope="session")
def fixed_run(tmp_path_factory):
    """A run whose figures were never measured, so that its front is always members 10, 20 and 30."""
    sizes = {"generation": 0, "connections": 1, "hidden": 1}
    members = [
        Member(id=number, latency_ns=cost, costs=(cost,), error_test=test, error_ext=ext, **sizes)
        for number, cost, test, ext in MEMBERS
    ]
    info = RunInfo(
        kind="detectors",
        objectives=("latency_ns",),
        target="host",
        timed_with="c",
        generation=0,
        measured=True,
        samples=(100, 100, 100, 100),
        members=members,
        search=msgspec.Raw(b"null"),
    )
    folder = tmp_path_factory.mktemp("runs") / "fixed run"
    Run(info, [load_model("face-cascade").with_card(origin=str(member.id)) for member in members]).save(folder)
    return folder


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """The middle of the face moves from about x = 139 to 198."""
    return write_clip(tmp_path_factory.mktemp("clips") / "a clip.mp4", 60)


@pytest.fixture(scope="session")
def long_clip(clip):
    path = clip.with_name("long.mp4")
    subprocess.run(["ffmpeg", "-v", "error", "-stream_loop", "200", "-i", clip, "-c", "copy", path], check=True)
    return path
