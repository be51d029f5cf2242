import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import ROOT, lfw_crops, needs, portrait, refusal, run, run_json, write_folders

import sparsight
from sparsight.commands.options import with_settings
from sparsight.optimizer.data.scenes import as_boxes
from sparsight.runtime import units
from sparsight.runtime.detections import ious


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return write_folders(lfw_crops(1), tmp_path_factory.mktemp("classes"))


def test_help_imports_nothing_heavy():
    script = "import sys, sparsight.cli; print([name for name in ('numpy', 'numba', 'cv2') if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "[]"
    assert "quickstart" in run("--help").stdout and all(getattr(sparsight, name) for name in sparsight.__all__)


def test_front_and_select_keep_the_contract(run_folder, tmp_path):
    (front,) = run_json("front", run_folder)
    assert {"id", "connections", "hidden", "latency_ns", "network_ns", "error_test", "error_ext"} <= set(front[0])
    middle = front[len(front) // 2]

    def chosen(*options):
        return run_json("select", run_folder, "-o", tmp_path / "m", "--force", *options)[0]["id"]

    # Times can tie, so the expected members come from the table and not from its order.
    within = [row for row in front if row["latency_ns"] <= middle["latency_ns"]]
    fastest = min(front, key=lambda row: row["latency_ns"])
    assert chosen("--max-latency", f"{middle['latency_ns']}ns") == min(within, key=lambda row: row["error_test"])["id"]
    assert chosen("--max-error", middle["error_test"]) == middle["id"]
    assert chosen("--id", front[0]["id"]) == chosen("--min-recall", "0%") == front[0]["id"]
    assert f"the nearest, id {fastest['id']}, offers latency" in refusal(
        "select", run_folder, "-o", tmp_path / "n", "--max-latency", "1ns"
    )
    (tmp_path / "m").write_text("something else")
    assert "--force" in refusal("select", run_folder, "-o", tmp_path / "m")


@needs("cc")
def test_a_flash_budget_is_measured_on_demand(run_folder):
    assert sparsight.measure(sparsight.select(run_folder, max_flash=50_000)).flash_bytes <= 50_000


@needs("cc")
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_three_back_ends_classify_alike(precision, model_file, folders):
    lines = {
        name: run_json("classify", model_file, folders, "--backend", name, "--precision", precision)
        for name in ("numba", "c", "onnx")
    }
    scores = {name: np.array([line["score"] for line in found]) for name, found in lines.items()}
    assert np.mean([f"/{line['label']}/" in line["source"] for line in lines["numba"]]) > 0.9
    assert np.abs(scores["c"] - scores["numba"]).max() <= (0 if precision == "int8" else 1e-5)
    assert np.abs(scores["onnx"] - scores["numba"]).max() <= (0.01 if precision == "int8" else 1e-4)


@needs("cc")
def test_export_is_byte_stable_and_replaces_nothing_unasked(model_file, tmp_path):
    (first,) = run_json("export", model_file, "-o", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert len(before) == 5 and "identical" in first["checks"]["faces.c"] and first["data_terms"] == "For tests */ only"
    assert "terms" in run("export", model_file, "-o", tmp_path).stdout
    assert "--force" in refusal("export", model_file, "-o", tmp_path, "--precision", "float32")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_all_works_without_a_compiler(folders, tmp_path):
    bare = {"env": os.environ | {"PATH": "", "CC": "no-such-compiler"}}
    assert (
        "timed through numba"
        in run("optimize", folders, "-o", tmp_path / "run", "--generations", 2, "--population", 4, **bare).stdout
    )
    run("select", tmp_path / "run", "-o", tmp_path / "m", **bare)
    assert (
        "not compiled" in run("export", tmp_path / "m", "-o", tmp_path / "out", **bare).stdout
        and (tmp_path / "out/m.c").exists()
    )
    assert "no C compiler" in refusal("classify", tmp_path / "m", folders, "--backend", "c", **bare)


def test_mistakes_get_one_message(folders, model_file, tmp_path):
    data = shutil.copytree(folders, tmp_path / "data")
    (data / "face/broken.png").write_text("no picture")
    assert "broken.png" in refusal("optimize", data, "-o", tmp_path / "run")
    assert "broken.png" in run_json("data", data)[0]["problems"][0]
    (data / "empty").mkdir()
    assert "empty has no images" in refusal("optimize", data, "-o", tmp_path / "run")
    (tmp_path / "cut").write_bytes(model_file.read_bytes()[:-40])
    assert "damaged" in refusal("detect", tmp_path / "cut", folders)
    assert "face-cascade" in refusal("detect", "faces", folders)
    assert "cost" in refusal("optimize", folders, "-o", tmp_path / "run", "--cost", "speed")
    assert "unknown target" in refusal("optimize", folders, "-o", tmp_path / "run", "--target", "z80")
    assert "2us" in refusal("select", folders, "-o", tmp_path / "m", "--max-latency", "2")
    assert "not a run" in refusal("front", folders) and not (tmp_path / "run").exists()


def test_detect_and_evaluate_keep_the_contract(model_file, folders, tmp_path):
    cv2.imwrite(str(tmp_path / "photo.png"), portrait())
    (line,) = run_json("detect", "face", tmp_path / "photo.png")
    assert (
        set(line) == {"source", "frame", "boxes", "labels"} and len(line["boxes"]) == 1 and len(line["boxes"][0]) == 5
    )
    (results,) = run_json("evaluate", model_file, folders, "-o", tmp_path)
    assert (
        results["samples"] == 200 and results["error"] < 0.1 < 0.9 < results["auc"] and (tmp_path / "roc.png").exists()
    )


@needs("cc", "ffmpeg", "arm-none-eabi-gcc", "qemu-system-arm", "cmake")
def test_the_quickstart_and_every_example_in_the_docs_run(tmp_path):
    """Blocks fenced as `console` or `python` run in order, in one folder.

    `text` blocks need hardware or research data.
    """
    (summary,) = run_json("quickstart", cwd=tmp_path)
    ours, truth = (run_json("detect", model, summary["clip"], cwd=tmp_path) for model in (summary["model"], "face"))
    hits = [
        ious(as_boxes([box[:4] for box in own["boxes"]]), as_boxes(best["boxes"][0][:4])).max(initial=0) > 0.4
        for own, best in zip(ours, truth, strict=True)
    ]
    assert np.mean(hits) > 0.8
    assert cv2.VideoCapture(str(tmp_path / summary["annotated"])).get(cv2.CAP_PROP_FRAME_COUNT) == 75

    ran, failures = 0, []
    write_folders(lfw_crops(1), tmp_path / "crops")
    cv2.imwrite(str(tmp_path / "photo.jpg"), portrait())
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        for kind, block in re.findall(r"^```(console|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
            command = [sys.executable, "-c", block] if kind == "python" else ["bash", "-eo", "pipefail", "-c", block]
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
            failures += [f"{page.name}:\n{block}{done.stderr[-1000:]}"] * bool(done.returncode)
            ran += 1
    assert ran > 10 and not failures, "\n".join(failures)


def test_every_link_in_the_docs_leads_somewhere():
    broken = []
    for page in ROOT / "README.md", *(ROOT / "docs").glob("*.md"):
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor and target.exists() else []
            anchors = ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]
            broken += [f"{page.name}: {name}#{anchor}"] * (not target.exists() or anchor not in anchors)
    assert not broken


def test_the_reference_names_every_command_and_option():
    from typer.main import get_command

    from sparsight.cli import app

    reference, absent = (ROOT / "docs/commands.md").read_text(), []
    for name, command in get_command(app).commands.items():
        missing = [
            word
            for word in (f"`{name}", *(max(one.opts, key=len) for one in command.params if one.opts[0].startswith("-")))
            if word not in reference
        ]
        absent += [(name, missing)] * bool(missing)
    assert not absent


def test_pasted_spaces_and_quotes_are_read_or_named(tmp_path):
    assert units.parse_time("\u200b2\u00a0\u00b5s\u202f") == 2000 and units.parse_size("640 \u00d7 480") == (640, 480)
    given = ["epochs\u00a0=\u00a05", "method=\u201ctm\u201d", "data_terms=Ann\u2019s"]
    assert with_settings({}, given) == {"epochs": 5, "method": "tm", "data_terms": "Ann\u2019s"}
    (tmp_path / "study.toml").write_text("# \u201cfine\u201d\ntrials =\u00a03\n")
    with pytest.raises(sparsight.SparsightError, match=r"line 2.*no-break space"):
        sparsight.study(tmp_path / "study.toml", tmp_path / "out")
