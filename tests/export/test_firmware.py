"""A detector's folder, built as firmware engineers build it."""

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from random_networks import random_card, random_network
from support import needs

import sparsight
from sparsight.export.bundle import export_model
from sparsight.export.c.text import table
from sparsight.export.targets.machines import find_machine, harness_files
from sparsight.export.targets.measure import measure, picture_for
from sparsight.export.toolchain import library_recipe, zig_compiler
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.models.base import Model
from sparsight.runtime.models.loading import load_model

EMULATOR = needs("arm-none-eabi-gcc", "qemu-system-arm")
SIZE = 160, 120
LABELS = 'a "quoted" */ name', "piéton\\"


class Library(NamedTuple):
    model: Model
    folder: Path
    picture: np.ndarray


@pytest.fixture(scope="module", params=["convolution", "cascade"])
def library(request, tmp_path_factory):
    if request.param == "cascade":
        model = load_model("face-cascade").with_card(frame=SIZE)
    else:
        network = random_network(0, 2, widths=(8, 16, 16), lateral=8, logit=-70)
        model = ConvolutionModel(network, random_card(2, frame=SIZE)).with_card(classes=LABELS)
    folder = tmp_path_factory.mktemp("libraries") / "finder"
    export_model(model, folder, name="finder", formats=["c"])
    return Library(model, folder, picture_for(model, (240, 240))[:120, 40:200].copy())


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()


@pytest.fixture
def board(library, tmp_path):
    """The board's folder, and the lines that the sketch should print."""
    folder = shutil.copytree(Path(__file__).with_name("board"), tmp_path / "hardware/test/emulated")
    core, colour = folder / "cores/emulated", library.picture.ndim == 3
    frame = cv2.cvtColor(library.picture, cv2.COLOR_BGR2BGR565) if colour else library.picture
    sent = frame[..., ::-1] if colour else frame
    (core / "frame.h").write_text(f"#define IN_COLOUR {int(colour)}\n{table('camera_frame', sent)}\n")
    (core / "start.c").write_text(harness_files()["cortex_m.c"])
    places = "CODE_START = 0;\nRAM_START = 0x21000000;\nend = 0x21800000;\n"
    (folder / "bare.ld").write_text(places + harness_files()["bare.ld"])
    return folder, sparsight.Detector(library.model).detect(frame, format="rgb565" if colour else "grey")[:8]


def check_sketch(program, library, expected):
    """It passes its self-test, finds what Python does, and is as quick as at -O2 though the board builds with -Os."""
    machine = find_machine("cortex-m4")
    done = subprocess.run([*machine.emulator, program], capture_output=True, text=True, check=True)
    _, verdict, *lines, instructions = done.stderr.splitlines()
    assert verdict == "self-test passed" and len(lines) == len(expected) > 0
    fields = [line.split(maxsplit=5) for line in lines]
    assert np.array(fields)[:, :4].astype(int) == pytest.approx(expected.xywh, abs=1)
    assert [line[5] for line in fields] == [library.model.classes[number] for number in expected.class_id]
    assert int(instructions) < 1.25 * measure(library.model, machine, library.picture).instructions


def arduino_builder(library, tmp_path, flags):
    (tmp_path / "build").mkdir()
    hardware = "-hardware", "/usr/share/arduino-builder", "-hardware", tmp_path / "hardware", "-tools", tmp_path
    choices = "-fqbn", "test:emulated:m4", "-prefs", f"build.extra_flags={flags}", "-libraries", library.folder.parent
    sketch = library.folder / "examples/Detect/Detect.ino"
    return "arduino-builder", *hardware, *choices, "-build-path", tmp_path / "build", sketch


@EMULATOR
@needs("arduino-builder")
def test_the_sketch_builds_with_arduino_and_reads_an_ov767x(library, board, tmp_path):
    output(*arduino_builder(library, tmp_path, "-DARDUINO_ARDUINO_NANO33BLE -DNRF52840_XXAA"))
    check_sketch(tmp_path / "build/firmware.elf", library, board[1])


@EMULATOR
@needs("arduino-builder")
def test_a_board_with_too_little_ram_is_told_so(library, board, tmp_path):
    done = subprocess.run(arduino_builder(library, tmp_path, "-D__SAMD21G18A__"), capture_output=True, text=True)
    assert done.returncode and "This board has too little RAM" in done.stderr


@EMULATOR
def test_the_sketch_builds_with_platformio_and_reads_an_esp32_camera(library, board, tmp_path):
    home, project = tmp_path / "home", tmp_path / "project"
    shutil.copytree(board[0], home / "platforms/emulated")
    # PlatformIO would download its own copy of SCons, so pip's is installed as that package.
    scons = home / "packages/tool-scons"
    scons.mkdir(parents=True)
    (scons / "scons.py").write_text("from SCons.Script import main\nmain()\n")
    from platformio.dependencies import get_core_dependencies

    package = {"name": "tool-scons", "version": get_core_dependencies()["tool-scons"].lstrip("~")}
    (scons / "package.json").write_text(json.dumps(package | {"description": f"SCons {metadata.version('scons')}"}))
    spec = {"owner": "platformio", "name": "tool-scons"}
    (scons / ".piopm").write_text(json.dumps(package | {"type": "tool", "spec": spec}))
    shutil.copytree(library.folder, project / "lib/finder")
    (project / "src").mkdir()
    (project / "src/main.cpp").write_text(
        '#include <Arduino.h>\n#include <finder.h>\n#include "examples/Detect/Detect.ino"\n'
    )
    (project / "platformio.ini").write_text("[env:m4]\nplatform = emulated\nbuild_flags = -DESP32\n")
    offline = {"PLATFORMIO_SETTING_ENABLE_TELEMETRY": "no", "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true"}
    environment = os.environ | offline | {"PLATFORMIO_CORE_DIR": str(home)}
    output(sys.executable, "-m", "platformio", "run", "--jobs", 1, cwd=project, env=environment)
    check_sketch(project / ".pio/build/m4/firmware.elf", library, board[1])


@needs("cmake")
def test_cmake_optimises_the_detector_inside_a_debug_project(library, tmp_path):
    project = f'project(outer C)\nadd_subdirectory("{library.folder}" finder)\n'
    (tmp_path / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.16)\n{project}")
    output("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_EXPORT_COMPILE_COMMANDS=1", cwd=tmp_path)
    commands = [entry["command"] for entry in json.loads((tmp_path / "build/compile_commands.json").read_text())]
    assert commands and all([word for word in one.split() if word.startswith("-O")][-1] == "-O2" for one in commands)


@needs("cmake")
def test_the_pipe_gives_pythons_boxes_in_every_format(library, tmp_path):
    output("cmake", "-S", library.folder, "-B", tmp_path)
    output("cmake", "--build", tmp_path)
    detector, program = sparsight.Detector(library.model), tmp_path / "finder_pipe"
    bgr = np.broadcast_to(np.atleast_3d(library.picture), (120, 160, 3)).copy()
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    frames = {"grey": grey, "yuyv": np.dstack([grey, bgr[..., 0]])}
    if library.picture.ndim == 3:
        frames |= {"bgr": bgr, "rgb": bgr, "nv12": np.vstack([grey, bgr[::2, :, 0]])}
        frames["rgb565"] = cv2.cvtColor(bgr, cv2.COLOR_BGR2BGR565)
    for name, frame in frames.items():
        expected = detector.detect(frame, format=name)
        lines = list(map(json.loads, output(program, *SIZE, name, input=frame.tobytes() * 2).splitlines()))
        assert [line["frame"] for line in lines] == [0, 1] and len(expected)
        assert np.array(lines[1]["boxes"]) == pytest.approx(np.column_stack([expected.xywh, expected.score]), abs=1e-3)
        assert lines[1]["labels"] == [detector.classes[number] for number in expected.class_id]
    for arguments, content, message in [
        (["160", "120"], b"short", "ends inside a frame"),
        (["161", "120"], b"", "up to 160x120"),
        (["160x120", "120"], b"", "usage"),
        (["160", "120", "jpeg"], b"", "grey yuyv"),
    ]:
        done = subprocess.run([program, *arguments], input=content, capture_output=True)
        assert done.returncode and message in done.stderr.decode() and not done.stdout


@needs("gcc-7")
def test_gcc_7_builds_it_and_passes_the_self_test(library, tmp_path):
    sources = *library.folder.glob("*.c"), library.folder / "examples/pipe/pipe.c"
    output("gcc-7", "-std=c99", "-O2", "-I", library.folder, *sources, "-o", tmp_path / "pipe")
    assert json.loads(output(tmp_path / "pipe", *SIZE, input=bytes(160 * 120)))["frame"] == 0


@EMULATOR
def test_a_cortex_m4_needs_no_c_library_and_no_intrinsics(library, tmp_path):
    """GCC 7's arm_acle.h has none of the DSP intrinsics."""
    (tmp_path / "arm_acle.h").write_text("")
    compiler = find_machine("cortex-m4").compiler
    own_headers = output(*compiler, "-print-file-name=include").strip()
    bare = "-ffreestanding", "-nostdinc", "-I", tmp_path, "-isystem", own_headers, "-isystem", f"{own_headers}-fixed"
    output(*compiler, *bare, "-r", "-nostdlib", *library.folder.glob("*.c"), "-o", tmp_path / "all.o")
    needed = set(output("arm-none-eabi-nm", "--undefined-only", "--just-symbols", tmp_path / "all.o").split())
    # Any compiler may call these by itself, and supplies its own arithmetic.
    assert not {name for name in needed if not name.startswith("__aeabi_")} - {"memcpy", "memset", "memmove"}


@pytest.mark.parametrize(("system", "triple"), [("win32", "x86_64-windows-gnu"), ("darwin", "aarch64-macos")])
def test_it_compiles_for_windows_and_macos(library, tmp_path, system, triple):
    """Without linking, for which zig would first build that system's libraries."""
    for file in "posix.c", "clock.h":
        (tmp_path / file).write_text(harness_files()[file])
    flags = [flag for flag in library_recipe(system)[0] if flag != "-shared"]
    for source in library.folder / "finder.c", library.folder / "examples/pipe/pipe.c", tmp_path / "posix.c":
        command = *zig_compiler(), "-target", triple, *flags, "-O1", "-Werror", "-I", library.folder
        output(*command, "-c", source, "-o", tmp_path / "object")
        assert (tmp_path / "object").read_bytes()[:2] == {"win32": b"\x64\x86", "darwin": b"\xcf\xfa"}[system]
