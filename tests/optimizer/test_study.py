import csv
import json
import shlex
import shutil

import pytest
from support import lfw_crops, needs, run, run_json

import sparsight
from sparsight import Crops, Run, SparsightError

STUDY = """
trials = 3
[scenarios.faces]
data = "crops.npz"
settings = { generations = 4, population = 5, epochs = 8, references = 3 }
methods.TM = { preset = "paper-tm" }
methods.PR = { preset = "paper-pr" }
"""


@pytest.fixture
def config(tmp_path, crops_file):
    shutil.copy(crops_file, tmp_path)
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("trials", "trails", "unknown field `trails`"),
        ("epochs", "epoch", r"scenarios.faces.settings.*`epoch`"),
        ("population = 5", "population = 0", "population"),
        ("paper-pr", "paper-xx", r"methods.PR.*unknown preset"),
        ("paper-pr", "paper-la", "cost must be the same"),
        ("crops.npz", "gone.npz", "gone.npz does not exist"),
        ("methods.PR", 'methods."../PR"', "names a folder"),
        ("= 3\n", "= \n", "line 2"),
    ],
)
def test_a_mistake_is_named_before_any_work(old, new, cause, config, tmp_path):
    config.write_text(STUDY.replace(old, new))
    with pytest.raises(SparsightError, match=cause):
        sparsight.study(config, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@needs("chromium")
def test_a_study_resumes_trial_by_trial_and_reports(config, tmp_path, page):
    (results,) = run_json("study", config, "-o", tmp_path / "out")
    assert (
        len(results["faces"]["D_ext"]["values"]["epsilon"]["PR"]) == 3 and len(results["faces"]["D_test"]["tests"]) == 2
    )
    shutil.rmtree(tmp_path / "out/faces/PR/trial-02")
    started = []
    sparsight.study(config, tmp_path / "out", progress=lambda name, *_: started.append(name))
    assert started == ["faces/PR/trial-02"] and json.loads((tmp_path / "out/results.json").read_text()) == results
    page.goto((tmp_path / "out/report.html").as_uri())
    assert page.locator("table.indicators tbody").count() == 4 and page.locator("figure img").count() == 3


@needs("chromium")
def test_a_runs_report_is_self_contained_and_its_commands_work(tmp_path, page):
    hostile, crops, requests = "<script>document.title='x'</script> $\\frac", lfw_crops(), []
    folder = tmp_path / "my run's <b>"
    front = sparsight.optimize(
        Crops(crops.images, crops.labels, ("other", hostile), crops.groups),
        folder,
        generations=4,
        population=5,
        epochs=8,
    ).front
    run("report", folder)
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "report.html").as_uri())
    assert hostile in page.inner_text("body") and page.title() == "Run my run's <b>"
    assert page.locator("table.members tbody").count() == len(front)
    page.locator("summary").last.click()
    assert page.locator("details img").last.is_visible() and page.evaluate(
        "[...document.images].every(image => image.naturalWidth > 0)"
    )
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    commands = [shlex.split(text) for text in page.locator("code").all_inner_texts()]
    run(*commands[-1][1:], cwd=folder)
    assert sparsight.load_model(folder / commands[-1][-1]).network.connections == front[-1].connections
    assert len({command[-1] for command in commands}) == len(front)
    knee = sparsight.select(folder).card.origin.split()[-1]
    assert page.locator(".knee td").first.inner_text() == f"{knee} knee"
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("table").bounding_box()["y"] < page.locator("figure").first.bounding_box()["y"]


def test_the_front_exports_to_csv(run_folder, tmp_path):
    run("front", run_folder, "--csv", tmp_path / "front.csv", "--plot", tmp_path / "front.svg")
    rows = list(csv.DictReader((tmp_path / "front.csv").open()))
    assert [(int(row["id"]), float(row["error_ext"])) for row in rows] == [
        (member.id, member.error_ext) for member in Run.load(run_folder).front
    ]
    assert "D_ext" in (tmp_path / "front.svg").read_text()
