"""What the benchmarks share: the networks, timing, and the printed table."""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from sparsight.optimizer.windows.evolution.references import FACE_FIELDS, field_network, one_hidden_layer
from sparsight.runtime.windows.classifier import ClassifierCard, ClassifierModel
from sparsight.runtime.windows.features import FaceFeatures

SHAPES = {2905: 52, 600: 12, 150: 4}  # connections: hidden units


def face_shape(connections, scattered=False, seed=0):
    """400 inputs, with rectangular fields or with as many connections at random places."""
    rng, hidden = np.random.default_rng(seed), SHAPES[connections]
    if scattered:
        reads = rng.permutation(hidden * 400).reshape(hidden, 400) < connections - 2 * hidden - 1
        network = one_hidden_layer(reads, 1, rng)
    else:
        sizes = {600: [(8, 6), (6, 8), (7, 7), (12, 4), (5, 9), (10, 5)] * 2, 150: [(7, 5), (5, 7), (6, 6), (9, 4)]}
        fields = [(rng.integers(21 - w), rng.integers(21 - h), w, h) for w, h in sizes.get(connections, [])]
        network = field_network(fields or FACE_FIELDS, (20, 20), 1, rng)
    return network.with_weights(10 * network.weights, network.biases)


def face_model(network, **card):
    return ClassifierModel(
        network,
        ClassifierCard(features=FaceFeatures(), labels=("other", "face"), ranges=((0, 1),) * network.units, **card),
    )


def layers(network):
    """Dense weights and biases of the hidden layer and of the output."""
    matrix, inputs, hidden = network.matrix(network.edge_weights), network.inputs, network.hidden
    return (
        matrix[:hidden, :inputs],
        network.biases[:hidden],
        matrix[hidden:, inputs : inputs + hidden],
        network.biases[hidden:],
    )


def fann_file(network):
    """A network with one hidden layer in FANN's own format, so that FANN runs the same connections."""
    inputs, hidden = network.inputs, network.hidden
    neurons, connections = ["(0, 0, 0)"] * (inputs + 1), []
    for unit in range(network.units):
        edges = slice(network.starts[unit], network.starts[unit + 1])
        output = unit >= hidden
        sources = [*(network.sources[edges] + output), inputs + (hidden + 1) * output]
        weights = [*network.edge_weights[edges], network.biases[unit]]
        connections += [f"({source}, {weight:.9e})" for source, weight in zip(sources, weights, strict=True)]
        neurons += [f"({len(sources)}, 3, 0.5)"] + ["(0, 3, 0.5)"] * (unit in (hidden - 1, network.units - 1))
    dense = len(network.sources) == hidden * (inputs + network.outputs)
    settings = f"""num_layers=3 learning_rate=0.7 connection_rate={1 if dense else 0.5}
        network_type=0 learning_momentum=0
        training_algorithm=2 train_error_function=0 train_stop_function=0 cascade_output_change_fraction=0.01
        quickprop_decay=-0.0001 quickprop_mu=1.75 rprop_increase_factor=1.2 rprop_decrease_factor=0.5 rprop_delta_min=0
        rprop_delta_max=50 rprop_delta_zero=0.1 cascade_output_stagnation_epochs=12
        cascade_candidate_change_fraction=0.01 cascade_candidate_stagnation_epochs=12 cascade_max_out_epochs=150
        cascade_min_out_epochs=50 cascade_max_cand_epochs=150 cascade_min_cand_epochs=50 cascade_num_candidate_groups=2
        bit_fail_limit=0.35 cascade_candidate_limit=1000 cascade_weight_multiplier=0.4
        cascade_activation_functions_count=1 cascade_activation_functions=3 cascade_activation_steepnesses_count=1
        cascade_activation_steepnesses=0.5""".split()
    return "\n".join(
        [
            "FANN_FLO_2.1",
            *settings,
            f"layer_sizes={inputs + 1} {hidden + 1} {network.outputs + 1} ",
            "scale_included=0",
            f"neurons (num_inputs, activation_function, activation_steepness)={' '.join(neurons)} ",
            f"connections (connected_to_neuron, weight)={' '.join(connections)} \n",
        ]
    )


def fastest(calls, rounds=9, repeats=1):
    """Seconds of each call at its best. The calls take turns, so that drift falls on all alike."""
    best = dict.fromkeys(calls, np.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            best[name] = min(best[name], (time.perf_counter() - start) / repeats)
    return best


def print_table(title, rows):
    """Rows are dictionaries with the same keys."""

    def cell(value):
        if isinstance(value, float | np.floating):
            return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return "" if value is None else str(value)

    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    print(f"\n{title} ({names[0] if names else platform.machine()}, {os.cpu_count()} cores)\n")
    for row in [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]:
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)


# A child inherits its parent's peak memory, so a small process stands between.
_LAUNCHER = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, file=sys.stderr)"""


def run_command(*arguments, **options):
    """Seconds, peak megabytes and the output of one `sparsight` command."""
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "sparsight", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    return *map(float, done.stderr.split()), done.stdout


def run_parts(parts, description):
    """Runs the parts that the command line names, or all. Each takes the data folder and a scratch folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of research data that docs/benchmarks.md describes")
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in parts))
    arguments = parser.parse_args()
    for part in parts:
        if not arguments.parts or part.__name__ in arguments.parts:
            with tempfile.TemporaryDirectory() as scratch:
                part(arguments.data, Path(scratch))
