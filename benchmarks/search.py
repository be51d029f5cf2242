"""A whole search: its time and memory, how it scales, how well it times candidates, and what it finds on CBCL."""

import threading
import time

import moocore
import numpy as np
from common import face_shape, print_table, run_command, run_parts

import sparsight
from sparsight import Crops, Run
from sparsight.optimizer.windows.evolution.costs import Costs
from sparsight.optimizer.windows.evolution.search import prepare, search
from sparsight.optimizer.windows.evolution.settings import Settings
from sparsight.optimizer.windows.training.rprop import Schedule, train
from sparsight.runtime.windows.features import FaceFeatures


def cbcl(data, part="train"):
    arrays = np.load(data / "faces/cbcl19.npz")
    return Crops.from_arrays(arrays[f"x_{part}"], arrays[f"y_{part}"])


def saved(crops, path, copies=1):
    """Copies get a little noise, so that none is a duplicate."""
    images = np.tile(crops.images, (copies, 1, 1))
    images[len(crops.labels) :] ^= np.random.default_rng(0).integers(
        0, 4, images[len(crops.labels) :].shape, dtype=np.uint8
    )
    np.savez(path, images=images, labels=np.tile(crops.labels, copies))
    return path


def coverage(data, folder):
    """How far each front reaches, from 2905 connections and 20% error."""
    rows = []
    for method, cost, generations in ("tm", "connections", 200), ("seeded", "connections", 5), ("tm", "latency", 200):
        options = {"method": method, "cost": cost, "seed": 11, "references": 1, "jobs": 1, "restart": True}
        sparsight.optimize(cbcl(data), folder, generations=1, **options)  # compiles the kernels
        start = time.process_time()
        front = sparsight.optimize(cbcl(data), folder, generations=generations, **options).front
        points = [(np.log2(member.connections), member.error_ext) for member in front]
        rows.append(
            {
                "Method": f"{method} on {cost}",
                "Processor time, s": time.process_time() - start,
                "Members": len(front),
                "Hypervolume": moocore.hypervolume(points, ref=[np.log2(2905), 0.2]),
                "Fewest connections": min(member.connections for member in front),
                "Quickest network, ns": min(member.network_ns for member in front),
            }
        )
    print_table("Fronts on CBCL", rows)


def budget(data, folder):
    """25 individuals, 200 generations and up to 100 epochs on CBCL, by the command line."""
    path, times, found = saved(cbcl(data), folder / "cbcl.npz"), [], []
    for method, cost in ("seeded", "latency"), ("tm", "connections"):
        run_command("optimize", path, "-o", folder / "warm", "--generations", 1, "--method", method, "--restart")
        seconds, megabytes, _ = run_command("optimize", path, "-o", folder / method, "--method", method, "--cost", cost)
        run = Run.load(folder / method)
        gaps = [
            abs(member.latency_ns / sparsight.measure(run.model(member)).latency_ns - 1) for member in run.front[::2]
        ]
        times.append(
            {
                "Method": method,
                "Seconds": seconds,
                "MB": megabytes,
                "Worst gap to the exported library, %": 100 * max(gaps),
            }
        )
        small = min((member for member in run.front if member.connections <= 600), key=lambda member: member.error_test)
        for name, member in (f"{method}, best up to 600", small), ("reference", run.info.reference):
            model, hard = run.model(member), sparsight.evaluate(run.model(member), cbcl(data, "test"))
            recalls = {
                f"Recall at {float(rate):.1%} false, %": 100 * recall
                for rate, recall in hard["recall_at_false_positive_rate"].items()
            }
            found.append(
                {
                    "Network": name,
                    "Connections": model.network.connections,
                    "D_ext error, %": 100 * member.error_ext,
                    "Test set AUC": hard["auc"],
                    **recalls,
                }
            )
    print_table(f"The paper's budget, on {run.info.samples} samples", times)
    print_table("What it finds on CBCL", found[:1] + found[2:])


def int8(data, folder):
    from sparsight.optimizer.windows.evolution.members import error_rate

    cars, rows = np.load(data / "cars/vehicle_crops.npz"), []
    for task, crops in ("face", cbcl(data)), ("car", Crops.from_arrays(cars["images"], cars["label"], cars["group"])):
        splits = prepare(crops, Settings(task=task))
        for method in "seeded", "tm":
            run = search(
                splits,
                folder / f"{task}{method}",
                {"task": task, "method": method, "precision": "float32", "generations": 20},
            )
            losses = [
                100 * (error_rate(run.model(member).with_card(precision="int8"), splits.ext) - member.error_ext)
                for member in run.front
            ]
            rows.append(
                {"Run": f"{task}, {method}", "Members": len(losses), "Mean": np.mean(losses), "Worst": max(losses)}
            )
    print_table("Points of D_ext error that int8 adds to float32 members", rows)


def cores(data, folder):
    splits, rows = prepare(cbcl(data), Settings()), []
    for method in "seeded", "tm":

        def seconds(jobs, cost="connections", method=method):
            start = time.perf_counter()
            search(splits, folder / "run", {"method": method, "cost": cost, "generations": 60}, jobs=jobs, restart=True)
            return time.perf_counter() - start

        seconds(2)
        one, two = seconds(1), seconds(2)
        spent, estimate = [], Costs.estimate

        def timed_estimate(self, network, spent=spent, estimate=estimate):
            start = time.perf_counter()
            costs = estimate(self, network)
            spent.append(time.perf_counter() - start)
            return costs

        Costs.estimate = timed_estimate
        whole = seconds(1, "latency")
        Costs.estimate = estimate
        rows.append(
            {
                "Method": method,
                "One core, s": one,
                "Two cores, s": two,
                "Ratio": one / two,
                "Timing candidates adds, %": 100 * sum(spent) / (whole - sum(spent)),
            }
        )
    print_table("60 generations", rows)


def repeatability(data, _):
    splits, stop, rows = prepare(cbcl(data), Settings()), threading.Event(), []
    tiles = splits.tiles(splits.train)

    def keep_training():
        while not stop.is_set():
            train(face_shape(2905), tiles, tiles, Schedule())

    threading.Thread(target=keep_training).start()
    costs = Costs(Settings(), FaceFeatures(), 1, None, map)
    for connections in 2905, 600, 150:
        times = np.array([costs.time_network(face_shape(connections)) for _ in range(300)])
        gaps = np.abs(times / np.median(times) - 1)
        rows.append(
            {
                "Connections": connections,
                "Median, ns": np.median(times),
                "Within 3%, %": 100 * np.mean(gaps <= 0.03),
                "Worst gap, %": 100 * gaps.max(),
            }
        )
    stop.set()
    print_table("300 timings of one network while the other core trains", rows)


def samples(data, folder):
    rows = []
    for copies in 1, 10:
        path = saved(cbcl(data), folder / "data.npz", copies)
        options = (
            "--method",
            "pr",
            "--cost",
            "connections",
            "--generations",
            8,
            "--restart",
        )  # pruning never stops early
        seconds, megabytes, _ = run_command("optimize", path, "-o", folder / "run", *options)
        rows.append({"Samples": copies * 6977, "Seconds": seconds, "MB": megabytes})
    print_table("Ten times the samples", rows)


def cluster(data, folder):
    from distributed import LocalCluster

    crops, rows = cbcl(data), []

    def seconds(method, **where):
        for generations in 1, 200:  # the first loads the kernels
            start = time.perf_counter()
            sparsight.optimize(
                crops, folder / "run", method=method, cost="connections", generations=generations, restart=True, **where
            )
        return time.perf_counter() - start

    for count in 1, 2:
        with LocalCluster(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as workers:
            for method in "seeded", "tm":
                alone, spread = seconds(method, jobs=count), seconds(method, scheduler=workers.scheduler_address)
                times = {"Threads, s": alone, "Dask, s": spread, "Dask adds, %": 100 * (spread / alone - 1)}
                rows.append({"Workers or threads": count, "Method": method, **times})
    print_table("The paper's budget. Two workers share their cores with the scheduler and the search", rows)


if __name__ == "__main__":
    run_parts([coverage, budget, int8, cores, repeatability, samples, cluster], __doc__)
