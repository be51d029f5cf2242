import dataclasses
import itertools
import os
import resource
import shutil
import signal
import subprocess

import msgspec
import numpy as np
import pytest
from support import SPARSIGHT, eventually, interruptible, lfw_crops, needs, random_network, refusal, run

import sparsight
from sparsight import Classifier, Crops, Run, SparsightError
from sparsight.optimizer.data.splits import split
from sparsight.optimizer.search.folders import exclusive
from sparsight.optimizer.windows.evolution import costs
from sparsight.optimizer.windows.evolution.checkpoint import Checkpoint
from sparsight.optimizer.windows.evolution.search import search
from sparsight.optimizer.windows.evolution.settings import Settings
from sparsight.runtime.windows.features import FaceFeatures
from sparsight.runtime.windows.scorers import network_scores

SMALL = {"generations": 6, "population": 6, "epochs": 10, "references": 1, "cost": "connections"}
OPTIONS = ["--population", 6, "--set", "epochs=10", "--set", "references=1", "--cost", "connections"]


def content(run):
    """All that a seed decides."""
    state = run.state(Checkpoint)
    members = [(member.id, member.costs, member.error_test, member.error_ext) for member in run.info.members]
    return (
        members,
        [part["weights"].tobytes() for part in (*(model.parts[0] for model in run.models), *run.parts)],
        state.adaptation,
        state.probabilities,
        state.population,
    )


@pytest.mark.parametrize("task", ["face", "car"])
@pytest.mark.parametrize("method", ["seeded", "tm", "dm", "la", "pr"])
def test_a_seed_gives_one_archive_on_any_jobs_and_across_a_stop(method, task, crops_file, tmp_path):
    settings = SMALL | {"method": method, "task": task, "cost": "hidden" if method in ("dm", "la") else "connections"}
    whole = sparsight.optimize(crops_file, tmp_path / "whole", jobs=1, **settings)
    sparsight.optimize(crops_file, tmp_path / "first", jobs=3, **settings | {"generations": 3})
    (tmp_path / "first").rename(tmp_path / "moved")
    assert content(sparsight.optimize(crops_file, tmp_path / "moved", jobs=2, generations=6)) == content(whole)
    assert content(sparsight.optimize(crops_file, tmp_path / "other", seed=1, **settings)) != content(whole)
    errors = [member.error_test for member in whole.front]
    assert (
        errors == sorted(errors, reverse=True)
        and errors[-1] < 0.25
        and all(member.latency_ns > member.network_ns > 0 for member in whole.front)
    )


def test_kills_and_interrupts_change_nothing(crops_file, tmp_path):
    command = list(
        map(
            str,
            [
                *SPARSIGHT,
                "optimize",
                crops_file,
                "-o",
                tmp_path / "hit",
                "--method",
                "tm",
                *OPTIONS,
                "--generations",
                100_000,
            ],
        )
    )
    reached = 0
    for blow in signal.SIGKILL, signal.SIGINT, signal.SIGKILL:
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=interruptible) as process:
            eventually(
                lambda goal=reached + 3: (
                    (tmp_path / "hit/run.zip").exists() and Run.load(tmp_path / "hit").info.generation >= goal
                )
            )
            process.send_signal(blow)
            errors = process.communicate()[1]
        assert blow == signal.SIGKILL or (
            process.returncode == 130 and "resumes" in errors and "Traceback" not in errors
        )
        reached = Run.load(tmp_path / "hit").info.generation
    whole = sparsight.optimize(crops_file, tmp_path / "whole", **SMALL | {"method": "tm", "generations": reached + 2})
    assert content(sparsight.optimize(crops_file, tmp_path / "hit", generations=reached + 2)) == content(whole)


def test_d_ext_decides_nothing_and_is_what_the_model_gets(tmp_path):
    splits = split(lfw_crops(), FaceFeatures(), 0)
    flipped = dataclasses.replace(splits, ext=splits.ext._replace(labels=1 - splits.ext.labels))
    plain, other = (search(data, tmp_path / str(number), SMALL) for number, data in enumerate([splits, flipped]))
    assert content(plain)[1] == content(other)[1]
    assert [member.error_ext for member in plain.front] == pytest.approx(
        [1 - member.error_ext for member in other.front]
    )
    assert sparsight.select(plain).network.weights.tobytes() == sparsight.select(other).network.weights.tobytes()
    model = sparsight.select(plain)
    assert model.card.expected_error == np.mean(
        (network_scores(model.tables, splits.ext.features, 64)[:, 0] >= 0) != splits.ext.labels
    )


def test_timings_are_kept_here_and_taken_again_elsewhere(crops_file, run_folder, tmp_path, monkeypatch):
    def resumed():
        return sparsight.optimize(crops_file, tmp_path / "run").state(Checkpoint)

    before = Run.load(shutil.copytree(run_folder, tmp_path / "run")).state(Checkpoint)
    assert (kept := resumed()).population == before.population and kept.cost_state == before.cost_state
    monkeypatch.setattr(costs, "machine", lambda: "another")
    monkeypatch.setattr("sparsight.optimizer.search.costs.TIE", 0.0123)  # so that every new timing differs
    again = resumed()
    assert again.cost_state.machine.startswith("another") and [one.costs for one in again.population] != [
        one.costs for one in before.population
    ]


def test_a_run_is_not_replaced_or_shared(crops_file, run_folder, tmp_path):
    folder = shutil.copytree(run_folder, tmp_path / "run")
    before = (folder / "run.zip").read_bytes()
    for data, settings, cause in (crops_file, {"seed": 4}, "seed = 0, not 4"), (lfw_crops(2), {}, "different data"):
        with pytest.raises(SparsightError, match=cause):
            sparsight.optimize(data, folder, **settings)
    with exclusive(folder):
        assert "another process" in refusal("optimize", crops_file, "-o", folder)
    with pytest.raises(SparsightError, match="other files"):
        sparsight.optimize(crops_file, tmp_path)
    assert (folder / "run.zip").read_bytes() == before


def test_a_stored_run_cannot_start_a_boards_commands(crops_file, run_folder, tmp_path):
    stored = Run.load(run_folder)
    state = stored.state(Checkpoint)
    state.settings = msgspec.structs.replace(state.settings, target=str(tmp_path / "board.toml"))
    dataclasses.replace(
        stored, info=msgspec.structs.replace(stored.info, search=msgspec.Raw(msgspec.json.encode(state)))
    ).save(tmp_path / "run")
    with pytest.raises(SparsightError, match="give --target"):
        sparsight.optimize(crops_file, tmp_path / "run")


def test_a_full_disk_leaves_the_last_checkpoint_whole(crops_file, run_folder, tmp_path):
    folder = shutil.copytree(run_folder, tmp_path / "run")
    sparsight.optimize(crops_file, shutil.copytree(run_folder, tmp_path / "warm"), generations=9)  # kernels are cached
    message = refusal(
        "optimize",
        crops_file,
        "-o",
        folder,
        "--generations",
        20,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert "cannot write" in message and not list(folder.glob(".*draft*"))
    assert 8 <= Run.load(folder).info.generation < 20
    assert sparsight.optimize(crops_file, folder, generations=20).info.generation == 20


def test_a_time_limit_stops_cleanly(crops_file, tmp_path):
    done = run(
        "optimize", crops_file, "-o", tmp_path / "run", *OPTIONS, "--generations", 1_000_000, "--time-limit", "2s"
    )
    assert "front of" in done.stderr or Run.load(tmp_path / "run").info.generation == 0
    assert Run.load(tmp_path / "run").info.measured


@pytest.mark.parametrize("method", ["seeded", "tm"])
def test_any_number_of_classes(method, tmp_path):
    faces = np.asarray(lfw_crops().images)[lfw_crops().labels == 1]
    crops = Crops.from_arrays(
        np.concatenate([faces, faces[:, ::-1], faces.transpose(0, 2, 1)]),
        np.repeat(["up", "down", "side"], 300),
        np.arange(900) % 100,
    )
    model = sparsight.select(
        sparsight.optimize(crops, tmp_path / "run", **SMALL | {"method": method, "epochs": 30}), max_latency_ns=1e9
    )
    assert model.card.expected_error < 0.2 and Classifier(model).classify(faces[0].T).label == "side"


@needs("arm-none-eabi-gcc", "qemu-system-arm")
def test_a_search_for_a_target_predicts_what_is_then_measured(crops_file, tmp_path):
    found = sparsight.optimize(crops_file, tmp_path / "run", **SMALL | {"cost": "latency,flash", "target": "cortex-m4"})
    assert found.info.objectives == ("instructions", "flash_bytes")
    for member in found.front:
        assert member.latency_ns is None and member.costs == pytest.approx(
            (member.instructions, member.flash_bytes), rel=0.05
        )
    limit = found.front[len(found.front) // 2].instructions
    assert sparsight.measure(sparsight.select(found, max_instructions=limit), "cortex-m4").instructions <= limit
    with pytest.raises(SparsightError, match="no latency figures"):
        sparsight.select(found, max_latency_ns=1000)


def test_a_cluster_gives_the_same_archive_and_survives_a_lost_worker(crops_file, tmp_path):
    from distributed import Client, LocalCluster

    alone = sparsight.optimize(crops_file, tmp_path / "alone", **SMALL | {"generations": 12})
    (tmp_path / "study.toml").write_text(
        f'trials = 2\n[scenarios.s]\ndata = "{crops_file}"\n[scenarios.s.methods.A]\n'
        + "".join(f"{key} = {value!r}\n" for key, value in SMALL.items()).replace("generations = 6", "generations = 12")
    )
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        victims = list(client.run(os.getpid).values())[:1]

        def watch(run, _):
            if run.info.generation == 4 and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        spread = sparsight.optimize(
            crops_file,
            tmp_path / "spread",
            scheduler=cluster.scheduler_address,
            watch=watch,
            **SMALL | {"generations": 12},
        )
        (outcome,) = sparsight.study(tmp_path / "study.toml", tmp_path / "study", scheduler=cluster.scheduler_address)
    assert not victims and content(spread) == content(alone) == content(outcome.runs["A"][0])


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("adaptation", "probabilities", "jog-weights"), -1),
        (("adaptation", "probabilities", "jog-weights"), 0),
        (("adaptation", "averages"), {}),
        (("adaptation",), {"probabilities": {"melt": 1}, "averages": {"melt": 1}}),
        (("adaptation", "uses"), {"jog-weights": 0}),
        (("probabilities",), [[]]),
        (("entries", 0, 2), []),
        (("population",), []),
        (("population", 0, "costs"), []),
        (("cost_state", "models"), {"network_ns": [0, []]}),
        (("cost_state", "yardstick_ns"), 0),
    ],
)
def test_an_edited_checkpoint_is_called_damaged(keys, value, crops_file, run_folder, tmp_path):
    stored = Run.load(run_folder)
    state = place = msgspec.json.decode(stored.info.search)
    for key in keys[:-1]:
        place = place[key]
    place[keys[-1]] = value
    info = msgspec.structs.replace(stored.info, search=msgspec.Raw(msgspec.json.encode(state)))
    dataclasses.replace(stored, info=info).save(tmp_path)
    with pytest.raises(SparsightError, match="damaged"):
        sparsight.optimize(crops_file, tmp_path, generations=12)


def test_the_default_on_counted_connections_reaches_the_smallest_networks(crops_file, tmp_path):
    front = sparsight.optimize(crops_file, tmp_path, **SMALL | {"generations": 0}).front
    assert front[0].connections <= 3 and front[0].hidden == 0 and front[0].error_ext < 0.45


@pytest.mark.parametrize("change", [0, 1, 2, 8, 9, 18])
def test_a_clock_that_slows_at_any_moment_makes_no_network_look_quick(change, monkeypatch):
    """The timers are scripted: the yardstick takes 100 ns and the network 50, until both slow by half."""
    timing, bursts, times = costs.Costs(Settings(), FaceFeatures(), 1, None, map), itertools.count(), iter([50, 100])

    def timer(tables):
        own = next(times)
        return lambda count: min(own * (1.5 if next(bursts) >= change else 1) for _ in range(count))

    monkeypatch.setattr(timing._stopwatch, "network_timer", timer)
    network = random_network(np.random.default_rng(0))
    assert timing.time_network(network) == pytest.approx(timing.state.yardstick_ns / 2)
