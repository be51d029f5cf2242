"""The variation operators of Roth, Gepperth and Igel, section 3.3, and magnitude pruning, section 3.2."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.windows.evolution.genome import Genome
from sparsight.optimizer.windows.evolution.references import small_weights
from sparsight.optimizer.windows.evolution.settings import Settings
from sparsight.optimizer.windows.training.pruning import best_spans
from sparsight.runtime.vectors.dots import ABREAST, RUN, SPAN
from sparsight.runtime.windows.network import Network

Rng = np.random.Generator
Operator = Callable[[Genome, Rng], None]

ETA_MAX = 2.0
INPUT_PROBABILITY = 1 / 16
JOG_PROBABILITY, JOG_SIGMA = 0.3, 0.01
MAX_FIELD = 100
ADD_SHARE, DELETE_SHARE = 0.01, 0.05
MEASURED_SHARE = 0.4  # of the first probabilities, for the operators that a measured cost adds


def draw_rank(count: int, uniform: float) -> int:
    """Equation 1: a rank from 0, where low ranks are the likeliest."""
    root = math.sqrt(ETA_MAX**2 - 4 * (ETA_MAX - 1) * uniform)
    return min(int(count * (ETA_MAX - root) / (2 * (ETA_MAX - 1))), count - 1)


def _draw_weak(strengths: NDArray[np.floating], count: int, rng: Rng) -> list[int]:
    """`count` indices, drawn one after another by equation 1 from those that are left."""
    ranked = np.argsort(strengths, kind="stable").tolist()
    return [ranked.pop(draw_rank(len(ranked), uniform)) for uniform in rng.random(min(count, len(ranked))).tolist()]


def _share(genome: Genome, share: float) -> int:
    return math.ceil(share * genome.connections)


def _field_around(genome: Genome, pixel: int, rng: Rng) -> NDArray[np.intp]:
    """The inputs of a random rectangle of 2 to MAX_FIELD pixels that holds `pixel`."""
    rows, columns = genome.shape
    height, width = 1, 1
    while not 2 <= height * width <= MAX_FIELD:
        height, width = int(rng.integers(rows)) + 1, int(rng.integers(columns)) + 1
    y, x = divmod(pixel, columns)
    top = rng.integers(max(y - height + 1, 0), min(y, rows - height) + 1)
    left = rng.integers(max(x - width + 1, 0), min(x, columns - width) + 1)
    return (np.arange(top, top + height)[:, None] * columns + np.arange(left, left + width)).ravel()


def add_connection(genome: Genome, rng: Rng, count: int = 1) -> None:
    vacancies = genome.vacancies()
    chosen = rng.choice(vacancies, min(count, len(vacancies)), replace=False)
    genome.mask.flat[chosen] = True
    genome.weights.flat[chosen] = small_weights(rng, len(chosen))


def delete_connection(genome: Genome, rng: Rng, count: int = 1) -> None:
    edges = np.flatnonzero(genome.mask)
    genome.mask.flat[edges[_draw_weak(np.abs(genome.weights.ravel()[edges]), count, rng)]] = False


def add_node(genome: Genome, rng: Rng) -> None:
    if not genome.full:
        genome.add_unit(np.flatnonzero(rng.random(genome.inputs) < INPUT_PROBABILITY), rng)


def delete_node(genome: Genome, rng: Rng) -> None:
    units = genome.live_units()
    outgoing = np.abs(genome.weights[:, genome.inputs + units]) * genome.mask[:, genome.inputs + units]
    for unit in units[_draw_weak(outgoing.max(axis=0), 1, rng)]:
        genome.mask[unit] = genome.mask[:, genome.inputs + unit] = False


def jog_weights(genome: Genome, rng: Rng) -> None:
    for values, places in (genome.weights, np.flatnonzero(genome.mask)), (genome.biases, np.arange(len(genome.biases))):
        jogged = places[rng.random(len(places)) < JOG_PROBABILITY]
        values.flat[jogged] += rng.normal(0, JOG_SIGMA, len(jogged))


def add_connection_rf(genome: Genome, rng: Rng, count: int = 1) -> None:
    goal = genome.connections + count
    while genome.connections < goal and len(vacancies := genome.vacancies()):
        unit, source = divmod(int(vacancies[rng.integers(len(vacancies))]), genome.mask.shape[1])
        genome.connect(unit, _field_around(genome, source, rng) if source < genome.inputs else np.array([source]), rng)


def delete_connection_rf(genome: Genome, rng: Rng, count: int = 1) -> None:
    goal = genome.connections - count
    # The first survivor of a shuffled list is a uniform draw from the connections that are left.
    for edge in rng.permutation(np.flatnonzero(genome.mask)):
        unit, source = divmod(int(edge), genome.mask.shape[1])
        if not genome.mask[unit, source]:
            continue
        if source < genome.inputs:
            plane = genome.mask[unit, : genome.inputs].reshape(genome.shape)
            y, x = divmod(source, genome.shape[1])
            line, place = (plane[y], x) if rng.random() < 0.5 else (plane[:, x], y)
            gaps = [index for index, connected in enumerate([*line.tolist(), False]) if not connected]
            line[max((gap for gap in gaps if gap < place), default=0) : min(gap for gap in gaps if gap > place)] = False
        genome.mask[unit, source] = False
        if genome.connections <= goal:
            return


def add_node_rf(genome: Genome, rng: Rng) -> None:
    if not genome.full:
        genome.add_unit(_field_around(genome, int(rng.integers(genome.inputs)), rng), rng)


def delete_run_p(genome: Genome, rng: Rng) -> None:
    """Not in the paper. Deletes whole runs by rank, since a run costs the same until its last connection goes."""
    energies = (
        np.square(genome.weights * genome.mask)[:, : genome.inputs].reshape(len(genome.mask), -1, RUN).sum(axis=2)
    )
    units, runs = np.nonzero(energies)
    weak = _draw_weak(energies[units, runs], math.ceil(DELETE_SHARE * len(runs)), rng)
    genome.mask[units[weak, None], RUN * runs[weak, None] + np.arange(RUN)] = False


def add_run_p(genome: Genome, rng: Rng) -> None:
    """Not in the paper. Adds whole runs to units that read features; a car's run is one cell."""
    runs = genome.mask[:, : genome.inputs].reshape(len(genome.mask), -1, RUN)
    units, starts = np.nonzero(~runs.all(axis=2) & runs.any(axis=(1, 2), keepdims=True).reshape(-1, 1))
    for index in rng.permutation(len(units))[: math.ceil(DELETE_SHARE * runs.any(axis=2).sum())]:
        genome.connect(units[index], RUN * starts[index] + np.arange(RUN), rng)


def _spans(genome: Genome) -> int:
    """How many spans the hidden units' inputs would fill, on average."""
    return round(int(genome.mask[: genome.hidden, : genome.inputs].sum()) / SPAN / max(genome.hidden, 1))


def _connect_span(genome: Genome, unit: int, rng: Rng) -> None:
    start = RUN * int(rng.integers(max(genome.inputs - SPAN, 0) // RUN + 1))
    genome.connect(unit, np.arange(start, min(start + SPAN, genome.inputs)), rng)


def _keep_spans(genome: Genome, units: NDArray[np.intp], spans: int) -> None:
    if genome.inputs >= SPAN and len(units):
        inputs = slice(genome.inputs)
        genome.mask[units, inputs] &= best_spans(np.square(genome.weights * genome.mask)[units, inputs], spans)


def delete_span(genome: Genome, rng: Rng) -> None:
    """Not in the paper, as are the next four. Every hidden unit is cut to a span less than the mean."""
    _keep_spans(genome, np.arange(genome.hidden), max(_spans(genome) - 1, 1))


def add_span(genome: Genome, rng: Rng) -> None:
    for unit in range(genome.hidden):
        _connect_span(genome, unit, rng)


def move_span(genome: Genome, rng: Rng) -> None:
    """A quarter of the hidden units give up their weakest span for a new one."""
    units = rng.permutation(genome.hidden)[: math.ceil(genome.hidden / 4)]
    _keep_spans(genome, units, max(_spans(genome) - 1, 0))
    for unit in units:
        _connect_span(genome, unit, rng)


def add_group(genome: Genome, rng: Rng) -> None:
    spans = max(_spans(genome), 1)
    for _ in range(ABREAST - genome.hidden % ABREAST):
        if not genome.full:
            genome.add_unit(np.empty(0, np.intp), rng)
            for _ in range(spans):
                _connect_span(genome, genome.hidden - 1, rng)


def delete_group(genome: Genome, rng: Rng) -> None:
    for _ in range((genome.hidden - 1) % ABREAST + 1):
        delete_node(genome, rng)


def add_node_dense(genome: Genome, rng: Rng) -> None:
    """Not in the paper. Where time follows nodes, a unit reads every input for free."""
    if not genome.full:
        genome.add_unit(np.arange(genome.inputs), rng)


OPERATORS: dict[str, Operator] = {
    "add-connection": add_connection,
    "delete-connection": delete_connection,
    "add-node": add_node,
    "delete-node": delete_node,
    "jog-weights": jog_weights,
    "add-connection-RF": add_connection_rf,
    "delete-connection-RF": delete_connection_rf,
    "add-node-RF": add_node_rf,
    "add-connection-P": lambda genome, rng: add_connection(genome, rng, _share(genome, ADD_SHARE)),
    "delete-connection-P": lambda genome, rng: delete_connection(genome, rng, _share(genome, DELETE_SHARE)),
    "add-connection-RF-P": lambda genome, rng: add_connection_rf(genome, rng, _share(genome, ADD_SHARE)),
    "delete-connection-RF-P": lambda genome, rng: delete_connection_rf(genome, rng, _share(genome, DELETE_SHARE)),
    "add-run-P": add_run_p,
    "delete-run-P": delete_run_p,
    "add-node-dense": add_node_dense,
    "add-span": add_span,
    "delete-span": delete_span,
    "move-span": move_span,
    "add-group": add_group,
    "delete-group": delete_group,
}


def _for_measured_cost(probabilities: dict[str, float], settings: Settings) -> dict[str, float]:
    """Time and flash fall only when a whole run or unit goes. The paper's operators for connections remove neither, so
    their offspring are no cheaper, and selection never leaves the large networks."""
    if settings.by_nodes or settings.by_connections:
        return probabilities
    kept = {name: (1 - MEASURED_SHARE) * probability for name, probability in probabilities.items()}
    return kept | dict.fromkeys(["delete-node", "delete-run-P"], MEASURED_SHARE / 2)


def initial_probabilities(settings: Settings) -> dict[str, float]:
    """The operators of a search. Each group has an equal share, which its operators divide equally."""
    if settings.method == "pr":
        return {}
    if settings.method == "seeded":
        grain = "connection" if settings.by_connections else "run"
        runs = [f"add-{grain}-P", f"delete-{grain}-P", "add-node-RF"]
        names = ["delete-node", *(["add-node-dense"] if settings.by_nodes else runs), "jog-weights"]
        if settings.by_spans:
            names = ["add-span", "delete-span", "move-span", "add-group", "delete-group", "delete-run-P", "jog-weights"]
        return dict.fromkeys(names, 1 / len(names))
    if settings.by_nodes:
        groups = [["add-connection"], ["delete-connection"], ["add-node"], ["delete-node"]]
    elif not settings.on_pixels:
        return _for_measured_cost({"add-connection-P": 0.3, "delete-connection-P": 0.4, "add-node": 0.3}, settings)
    else:
        groups = [["add-connection-P"], ["delete-connection-P"], ["add-node"]]
    if settings.on_pixels:
        for group in groups[:3]:
            stem = group[0].removesuffix("-P")
            group.append(group[0].replace(stem, f"{stem}-RF"))
        groups.append(["jog-weights"])
    return _for_measured_cost({name: 1 / (len(groups) * len(group)) for group in groups for name in group}, settings)


def apply_operators(network: Network, shape: tuple[int, int], names: Sequence[str], rng: Rng) -> Network:
    """A valid network, always: a sequence that would cut every path leaves the network as it was."""
    genome = Genome(network, shape)
    for name in names:
        OPERATORS[name](genome, rng)
    return genome.repaired() or network


def draw_operators(probabilities: dict[str, float], rng: Rng) -> list[str]:
    names = list(probabilities)
    return [names[index] for index in rng.choice(len(names), 1 + rng.poisson(1), p=list(probabilities.values()))]


def prune(network: Network, shape: tuple[int, int], share: float) -> Network:
    """Remove this share of the connections, smallest weights first."""
    genome = Genome(network, shape)
    weakest = np.argsort(np.abs(network.edge_weights), kind="stable")[: _share(genome, share)]
    genome.mask[network.targets[weakest], network.sources[weakest]] = False
    return genome.repaired() or network
