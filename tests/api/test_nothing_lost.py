"""No output replaces a file unasked, and no flag destroys a run or an input."""

import os
import shutil

import pytest
from support import lfw_crops, refusal, run

import sparsight
from sparsight import Run, SparsightError
from sparsight.runtime.files import write_output, write_outputs

SMALL = {"generations": 1, "population": 2, "epochs": 2, "references": 1, "cost": "connections"}


def test_a_file_that_differs_is_replaced_only_by_force_and_keeps_its_permissions(tmp_path):
    path, link = tmp_path / "table.csv", tmp_path / "link.csv"
    write_output(path, "first")
    path.chmod(0o640)
    link.symlink_to(path)
    write_output(path, "first")
    with pytest.raises(SparsightError, match="--force"):
        write_outputs({tmp_path / "new.csv": "second", path: "second"})
    assert path.read_text() == "first" and sorted(tmp_path.iterdir()) == [link, path]
    write_output(link, "second", force=True)
    assert path.read_text() == "second" and path.stat().st_mode & 0o777 == 0o640 and link.is_symlink()


def test_force_replaces_no_run_input_folder_or_pipe(tmp_path):
    (tmp_path / "data/cats").mkdir(parents=True)
    for name in "data/cats/1.png", "run.zip", "model":
        (tmp_path / name).write_text("work")
    (tmp_path / "other name").symlink_to(tmp_path / "run.zip")
    os.mkfifo(tmp_path / "pipe")
    causes = {
        "run.zip": "a run keeps",
        "other name": "a run keeps",
        "data/cats/1.png": "input",
        "data/../model": "input",
        "data": "a folder",
        "pipe": "not a file",
    }
    for name, cause in causes.items():
        with pytest.raises(SparsightError, match=cause):
            write_output(tmp_path / name, "new", force=True, inputs=[tmp_path / "data", tmp_path / "model"])
    assert {path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == {"work"}


def test_the_commands_keep_the_rule(run_folder, model_file, crops_file, tmp_path):
    folder = shutil.copytree(run_folder, tmp_path / "run")
    mine = [tmp_path / name for name in ("report.html", "worst.png")]
    for path in [*mine, folder / "report.html"]:
        path.write_text("mine")
    (tmp_path / "study.toml").write_text(f'[scenarios.s]\ndata = "{crops_file}"\n[scenarios.s.methods.A]\n')
    assert "a run keeps" in refusal("front", folder, "--json", "--csv", folder / "run.zip", "--force")
    assert "--force" in refusal("front", folder, "--plot", mine[1])
    assert "--force" in refusal("report", folder, "-o", mine[0])
    assert "--force" in refusal("study", tmp_path / "study.toml", "-o", tmp_path)
    assert "--force" in refusal("evaluate", model_file, crops_file, "-o", tmp_path)
    run("report", folder)
    assert {path.read_text() for path in mine} == {"mine"} and "<table" in (folder / "report.html").read_text()


def test_starting_again_sets_the_earlier_run_aside(crops_file, tmp_path):
    def weights(run):
        return [model.digest for model in run.models]

    first = sparsight.optimize(crops_file, tmp_path, **SMALL)
    assert weights(sparsight.optimize(crops_file, tmp_path, force=True)) == weights(first)
    assert not list(tmp_path.glob("previous-*"))
    with pytest.raises(SparsightError, match="--restart"):
        sparsight.optimize(crops_file, tmp_path, seed=1)
    with pytest.raises(SparsightError, match="does not exist"):
        sparsight.optimize(tmp_path / "missing", tmp_path, restart=True)
    second = sparsight.optimize(crops_file, tmp_path, seed=1, restart=True, **SMALL)
    (tmp_path / "stages.zip").write_text("another command's")
    sparsight.optimize(lfw_crops(2), tmp_path, force=True, **SMALL)
    assert [weights(Run.load(tmp_path / f"previous-{number}")) for number in (1, 2)] == [
        weights(first),
        weights(second),
    ]
    assert weights(first) != weights(second) and not (tmp_path / "stages.zip").exists()
