"""Training one stage of a cascade into a front of networks, from large to small."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated

import msgspec
import numpy as np

from sparsight.optimizer.threads import Spread
from sparsight.optimizer.windows.cascades.corpus import Corpus
from sparsight.optimizer.windows.cascades.mining import Miner
from sparsight.optimizer.windows.cascades.samples import Painter, Patch, Rng, disturb_cells
from sparsight.optimizer.windows.cascades.settings import TASKS, DetectorSettings, Recipe
from sparsight.optimizer.windows.training.adam import Learner
from sparsight.optimizer.windows.training.calibration import calibrate
from sparsight.optimizer.windows.training.tiles import Tiles, tiles_with_targets
from sparsight.runtime.errors import require
from sparsight.runtime.vectors.dots import RUN
from sparsight.runtime.vectors.subset import F32, U8
from sparsight.runtime.windows.activations import LINEAR, RELU
from sparsight.runtime.windows.cascade import CascadeCard, CascadeModel, Stage, stage_tables
from sparsight.runtime.windows.features import FaceFeatures
from sparsight.runtime.windows.kernels.networks import SCORE_ONE
from sparsight.runtime.windows.kernels.scan import MAX_OUTPUTS
from sparsight.runtime.windows.network import Network
from sparsight.runtime.windows.scorers import network_scores

Progress = Callable[[str, float], None]  # what is being done, and the share of it that is done

RATE = 0.004
MISS_RATES = (0.002, 0.004, 0.007, 0.01, 0.015, 0.02, 0.03, 0.045, 0.065, 0.09, 0.13, 0.18, 0.25)
# Held-out crops are easier than objects in whole images, so thresholds from crops alone stay below even odds.
CROP_CEILINGS = SCORE_ONE * (np.log(MISS_RATES) - 0.7)
HELD_OUT_WINDOWS = 12_000
MIN_WINDOWS = 1000


class Candidate(msgspec.Struct, frozen=True):
    """A network of a stage's front."""

    stage: Stage
    runs: int
    # Those that miss each of MISS_RATES of held-out object windows.
    thresholds: Annotated[list[int], msgspec.Meta(min_length=len(MISS_RATES), max_length=len(MISS_RATES))]

    def at(self, level: int) -> Stage:
        return msgspec.structs.replace(self.stage, threshold=self.thresholds[level])


def level_of(recall: float) -> int:
    return int(np.abs(np.array(MISS_RATES) - (1 - recall)).argmin())


def stage_network(recipe: Recipe, shape: tuple[int, int], outputs: int, rng: Rng) -> Network:
    """First-layer units start on rectangles of whole runs. Weights follow He et al."""
    rows, columns = shape[0], shape[1] // RUN
    inputs, hidden = rows * columns * RUN, recipe.first_layer + recipe.second_layer
    mask = np.zeros((hidden + outputs, inputs + hidden + outputs), bool)
    for unit in range(recipe.first_layer):
        height, width = (
            int(np.clip(round(side * recipe.field * rng.uniform(0.8, 1.3)), 1, side)) for side in (rows, columns)
        )
        top, left = rng.integers(rows - height + 1), rng.integers(columns - width + 1)
        mask[unit, :inputs].reshape(shape)[top : top + height, RUN * left : RUN * (left + width)] = True
    mask[recipe.first_layer : hidden, inputs : inputs + recipe.first_layer] = True
    mask[hidden:, inputs : inputs + hidden] = True
    weights = rng.normal(size=mask.shape) * np.sqrt(2 / mask.sum(axis=1, keepdims=True))
    weights[hidden:] *= 0.1
    return Network.from_matrix(mask, weights, np.zeros(len(mask)), outputs, [RELU] * hidden + [LINEAR] * outputs)


def _snapped(network: Network) -> Network:
    """Weights on a binary grid as fine as int8's. The model's file then needs about a byte for each."""
    largest = np.full(network.units, 1e-6)
    np.maximum.at(largest, network.targets, np.abs(network.weights))
    grid = np.exp2(np.ceil(np.log2(largest / 255)))[network.targets]
    return network.with_weights(np.rint(network.weights / grid) * grid + 0.0, network.biases)


@dataclasses.dataclass
class StageTrainer:
    settings: DetectorSettings
    corpus: Corpus
    card: CascadeCard  # with a placeholder for its stages
    patches: tuple[list[Patch], list[Patch]]  # to train on, and held out
    pool: list[Network]  # every stage's networks so far
    spread: Spread
    progress: Progress

    def detector(self, stages: Sequence[Stage]) -> CascadeModel:
        return CascadeModel.from_pool(self.pool, msgspec.structs.replace(self.card, stages=tuple(stages)))

    def train(self, recipe: Recipe, earlier: Sequence[Stage], last: bool) -> list[Candidate]:
        """Learns from the background that the earlier stages pass, in int8. Adds its networks to the pool."""
        settings, geometry, number = self.settings, self.card.geometry, len(earlier) + 1
        rng, equalised = np.random.default_rng([number, settings.seed]), number in settings.equalised_stages
        count, samples = (
            max(round(recipe.samples * settings.effort), MIN_WINDOWS),
            recipe.passes * 1e6 * settings.effort,
        )
        zero, shape = (FaceFeatures.zero, FaceFeatures.shape) if equalised else (geometry.zero, geometry.shape)
        task = TASKS[geometry.task]
        outputs = MAX_OUTPUTS if last and (task.in_streets or len(self.card.aspects) > 1) else 1
        # A coarse stage answers for all the finer windows that its survivors become.
        painter = Painter(geometry, self.card.aspects, settings.mirror, (-0.55, recipe.stride - 0.45), equalised)
        held_out, _ = painter.windows(self.patches[1], min(HELD_OUT_WINDOWS, count), rng, self.spread)
        learner = Learner(stage_network(recipe, shape, outputs, rng), rng, task.weight_decay)

        def report(doing: str) -> Callable[[float], None]:
            return lambda share: self.progress(f"stage {number}: {doing}", share)

        def mine(stages: Sequence[Stage], wanted: int) -> U8:
            miner = Miner(geometry, self.card.aspects, self.detector(stages) if stages else None, equalised)
            return miner.windows(self.corpus.train, wanted, rng, self.spread, report("mining"))

        def fresh_tiles(negatives: U8) -> Tiles:
            report("drawing objects")(0)
            positives, targets = painter.windows(self.patches[0], count, rng, self.spread)
            if task.in_streets and not equalised:
                positives, negatives = (
                    disturb_cells(positives, shape, negatives, rng),
                    disturb_cells(negatives, shape, None, rng),
                )
            report("training")(0)
            return _mixed_tiles(positives, targets[:, :outputs], negatives, zero, rng)

        def snapshot(tiles: Tiles) -> Candidate:
            network = _snapped(learner.network.live_part()[0])
            ranges = calibrate(network, Tiles(*(part[:64] for part in tiles[:3]), 0), spare=0.1)  # type: ignore[call-arg, arg-type]
            ranges = tuple((float(f"{low:.3g}"), float(f"{high:.3g}")) for low, high in ranges)
            scores = network_scores(stage_tables(network, zero, ranges), held_out, zero)[:, 0]
            self.pool.append(network)
            stage = Stage(network=len(self.pool) - 1, ranges=ranges, stride=recipe.stride, equalised=equalised)
            thresholds = np.minimum(
                np.quantile(scores, MISS_RATES), CROP_CEILINGS if self.corpus.only_crops else np.inf
            )
            return Candidate(stage, learner.runs, thresholds.astype(int).tolist())

        negatives = mine(earlier, count)
        require(
            earlier or len(negatives), "no background window was found: the images are too small, or full of objects"
        )
        if len(negatives) < MIN_WINDOWS:  # the earlier stages already reject nearly all of the background
            negatives = np.concatenate([negatives, mine((), MIN_WINDOWS)])
        tiles = fresh_tiles(negatives)
        learner.learn(tiles, int(0.15 * samples), RATE, RATE)
        learner.prune_to(recipe.sizes[0], tiles, int(0.3 * samples), RATE)
        for _ in range(1, recipe.rounds):
            learner.learn(tiles, int(0.15 * samples), RATE, RATE / 10)
            harder = mine([*earlier, snapshot(tiles).at(level_of(0.99))], count // 2)
            self.pool.pop()
            negatives = np.concatenate([harder, negatives[rng.permutation(len(negatives))[: count - len(harder) // 2]]])
            del tiles
            tiles = fresh_tiles(negatives)
        front = []
        for index, runs in enumerate(recipe.sizes):
            report("pruning")(index / len(recipe.sizes))
            if index:
                learner.prune_to(runs, tiles, int(0.1 * samples), RATE / 2)
            learner.learn(tiles, int((0.15 if index else 0.3) * samples), RATE / (1 + index), 0)
            front.append(snapshot(tiles))
        return front


def _mixed_tiles(positives: U8, targets: F32, negatives: U8, zero: int, rng: Rng) -> Tiles:
    all_targets = np.concatenate([targets, np.zeros((len(negatives), targets.shape[1]), np.float32)])
    return tiles_with_targets(
        np.concatenate([positives, negatives]), all_targets, zero, rng.permutation(len(all_targets))
    )
