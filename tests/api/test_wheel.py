import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from support import ROOT, needs

from sparsight.runtime.media.images import sample_file

FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]


def contents(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """A copy of the sources, and the wheel that it builds."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for folder in FOLDERS.values():
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, stdout=subprocess.DEVNULL)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    return source, site


def test_the_wheel_holds_every_source_and_data_file(unpacked):
    source, site = unpacked
    for package, folder in FOLDERS.items():
        assert not contents(source / folder) - contents(site.joinpath(*package.split(".")))
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["sparsight"]


@needs("strace")
def test_the_wheel_works_with_no_compiler_no_network_and_no_writes_to_itself(unpacked, tmp_path):
    site, log = unpacked[1], tmp_path / "calls"
    before = contents(site)
    # -S leaves out the editable install, which would supply whatever the wheel lacks.
    python = [
        shutil.which("strace"),
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=socket",
        "-o",
        log,
        sys.executable,
        "-S",
        "-B",
    ]
    paths = os.pathsep.join([str(site), *(path for path in sys.path if path.endswith("-packages"))])
    environment = {"PATH": "", "CC": "none", "HOME": str(tmp_path), "PYTHONPATH": paths}

    def output(*arguments):
        command = [*python, "-m", "sparsight", *arguments, "--json"]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "AF_INET" not in log.read_text()
        return json.loads(done.stdout)

    ((x, y, width, height, _),) = output("detect", "face", sample_file("astronaut.png"))["boxes"]
    assert x < 224 < x + width and y < 120 < y + height
    checks = output("export", "face", "-o", "out")["checks"]
    assert checks["face.c"].startswith("not compiled") and checks["face.onnx"]
    assert (tmp_path / "out/face.c").exists() and contents(site) == before
