"""LoCC and SymLoCC: Table 1 of Khoo and Gedeon, harder splits, speed beside PyTorch, pruning, and unknown faces."""

import time
from pathlib import Path

import numpy as np
from common import print_table, run_parts
from sklearn.linear_model import LogisticRegression

import sparsight
from sparsight import Crops, Identifier
from sparsight.optimizer.data.splits import Part, Splits
from sparsight.optimizer.reports.figures import COLOURS, new_figure, save_figure
from sparsight.optimizer.windows.growth.growing import growth_settings, lessons, stages
from sparsight.optimizer.windows.training.tiles import make_tiles

REPEATS = 5
DEFAULT_FEATURES = growth_settings({}).features()
PAPER = {  # accuracy on frontal faces after each stage
    (551, False): (95.7, 96.5, 99.5, 99.0),
    (662, False): (93.5, 95.0, 99.2, 99.1),
    (773, False): (92.9, 95.8, 98.8, 98.6),
    (551, True): (92.0, 94.1, 99.1, 98.8),
    (662, True): (88.5, 95.0, 98.4, 98.5),
    (773, True): (81.8, 94.1, 97.6, 98.7),
}


def yale(data, seed=0):
    """Images, labels, and masks: 440 of subjects 1 to 10 to learn from, and their other 200."""
    arrays = np.load(data / "identities/yaleb_frontal.npz")
    enrolled, learning = arrays["subject"] <= 10, np.zeros(len(arrays["subject"]), bool)
    learning[np.random.default_rng(seed).permutation(np.flatnonzero(enrolled))[:440]] = True
    return arrays["images"], arrays["subject"] - 1, learning, enrolled & ~learning


def features(images, kind=DEFAULT_FEATURES):
    return np.array([kind.of_image(image) for image in images])


def tiles(images, labels, settings):
    """A sixth chooses the epoch; the paper's preset learns from all, and keeps its last."""
    rows, held = features(images, settings.features()), np.arange(len(labels)) % 6 == 0
    learning, choosing = (Part(rows[part], labels[part]) for part in (~held | (not settings.keep_best), held))
    names = tuple(map(str, range(labels.max() + 1)))
    return *lessons(settings, Splits(settings.features(), names, learning, *[choosing] * 3)), len(names)


def accuracy(network, rows, labels):
    return 100 * np.mean(network.sums((rows - 64.0) / 64)[:, -network.outputs :].argmax(axis=1) == labels)


def accuracies(images, labels, learning, test, **options):
    """Weights and accuracy after each stage."""
    settings = growth_settings(options)
    rows, grown = (
        features(images[test], settings.features()),
        stages(settings, *tiles(images[learning], labels[learning], settings)),
    )
    return [(network.connections, accuracy(network, rows, labels[test])) for network in grown]


def regression(images, labels, learning, test):
    fitted = LogisticRegression(max_iter=500).fit(features(images[learning]) / 64 - 1, labels[learning])
    return 100 * fitted.score(features(images[test]) / 64 - 1, labels[test])


def table(data, _):
    """Also writes identities.png to the current folder."""
    figure, both = new_figure(2)
    rows, linear = [], np.mean([regression(*yale(data, seed)) for seed in range(REPEATS)])
    for (variant, symmetric), published in PAPER.items():
        results = {
            name: np.mean(
                [
                    accuracies(*yale(data, seed), variant=variant, symmetric=symmetric, seed=seed, preset=preset)
                    for seed in range(REPEATS)
                ],
                axis=0,
            )
            for name, preset in (("Literal preset", "paper"), ("Default", None))
        }
        weights, series = (
            results["Default"][:, 0],
            {"Paper": published} | {name: result[:, 1] for name, result in results.items()},
        )
        row = {
            "Network": f"{'Sym' * symmetric}LoCC {variant}",
            "Weights": " / ".join(f"{count:.0f}" for count in weights),
        }
        rows.append(row | {name: " / ".join(f"{value:.1f}" for value in values) for name, values in series.items()})
        for colour, (name, values) in zip(COLOURS, series.items(), strict=False):
            both[symmetric].plot(
                weights, values, "o-", color=colour, markersize=3, linewidth=1, label=name if variant == 551 else None
            )
    for axes, title in zip(both, ("LoCC", "SymLoCC"), strict=True):
        axes.axhline(linear, color="black", linestyle=":", label="Logistic regression")
        axes.set(title=f"{title}: 551, 662 and 773", xlabel="weights", ylabel="accuracy, %")
        axes.legend(frameon=False, loc="best")
    save_figure(figure, Path("identities.png"), force=True)
    print_table(
        f"Yale B frontal, accuracy (%) after each stage, mean of {REPEATS}; logistic regression has {linear:.1f}", rows
    )


def harder(data, _):
    lights, umist = (np.load(data / f"identities/{name}.npz") for name in ("yaleb_frontal", "umist"))
    first, subset = lights["subject"] <= 10, lights["subset"]
    late = umist["view"] >= np.bincount(umist["subject"])[umist["subject"]] // 2
    splits = {
        f"Yale B, subset 1 to {number}": (lights, first & (subset == 1), first & (subset == number))
        for number in (2, 3, 4, 5)
    }
    rows = []
    for name, (arrays, learning, test) in (splits | {"UMIST, second half to first": (umist, late, ~late)}).items():
        given = arrays["images"], arrays["subject"] - 1, learning, test
        grown = {
            title: np.mean([accuracies(*given, symmetric=symmetric, seed=seed)[-1][1] for seed in range(REPEATS)])
            for title, symmetric in (("LoCC", False), ("SymLoCC", True))
        }
        rows.append({"Split": name, **grown, "Logistic regression": regression(*given)})
    print_table("Accuracy (%) after three cascade layers of 551", rows)


def speed(data, _):
    import torch

    from sparsight.optimizer.windows.growth.topology import cascade_network

    torch.set_num_threads(1)
    images, labels, learning, _ = yale(data)
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(learning))
    rows, own = features(images[shuffled]), labels[shuffled]
    inputs, targets = (
        torch.tensor(rows / 64 - 1, dtype=torch.float32),
        torch.tensor(2 * np.eye(10, dtype=np.float32)[own] - 1),
    )

    def in_torch():
        """The same layers as masked dense products, for the same epochs, with the same validation pass."""
        for layers in range(4):
            network = cascade_network(551, False, layers, 10)[0]
            mask, levels = network.matrix(np.ones(len(network.sources), np.float32)), network.levels
            masks = [
                torch.tensor(mask[levels == level][:, : 1024 + (levels < level).sum()]) for level in np.unique(levels)
            ]
            parameters = [
                ((0.05 * torch.randn(one.shape)).requires_grad_(), torch.zeros(len(one), requires_grad=True))
                for one in masks
            ]
            optimizer = torch.optim.Rprop([one for pair in parameters for one in pair], step_sizes=(1e-7, 0.02))

            def forward(features, masks=masks, parameters=parameters):
                hidden = []
                for one, (weights, biases) in zip(masks, parameters, strict=True):
                    masked = weights * one
                    total = (
                        biases if one is masks[-1] else torch.nn.functional.linear(features, masked[:, :1024], biases)
                    )
                    hidden.append(torch.tanh(total + torch.cat(hidden, 1) @ masked[:, 1024:].T if hidden else total))
                return hidden[-1]

            for _ in range(100):
                optimizer.zero_grad()
                ((forward(inputs[:370]) - targets[:370]) ** 2).sum().backward()
                optimizer.step()
                with torch.no_grad():
                    right = forward(inputs[370:]).argmax(1).numpy() == own[370:]
        return 100 * right.mean()

    def in_sparsight(practice):
        plain = [make_tiles(rows[part], own[part], 64, 10) for part in (slice(370), slice(370, None))]
        given = tiles(images[shuffled[:370]], own[:370], growth_settings({})) if practice else (*plain, 10)
        *_, network = stages(growth_settings({} if practice else {"epochs": 100}), *given)
        return accuracy(network, rows[370:], own[370:])

    results = []
    trainers = {
        "PyTorch, 370 faces, 100 epochs": in_torch,
        "Sparsight, the same": lambda: in_sparsight(False),
        "Sparsight's default: 3420 faces made from them, 50 epochs": lambda: in_sparsight(True),
    }
    for name, grow in trainers.items():
        grow()
        start = time.perf_counter()
        results.append({"Trainer": name, "Validation accuracy, %": grow(), "Seconds": time.perf_counter() - start})
    print_table("Growing LoCC 551 on one core", results)


def pruning_and_strangers(data, folder):
    """The pruned network is the most accurate on D_test among those that take under 45% of the time."""
    rows = []
    for seed in range(REPEATS):
        images, labels, learning, test = yale(data, seed)
        crops, unseen = (Crops.from_arrays(images[part], labels[part]) for part in (learning, test))
        grown = sparsight.select(sparsight.grow(crops, folder / f"grown{seed}", seed=seed))
        run = sparsight.optimize(crops, folder / f"pruned{seed}", start=grown, generations=20, seed=seed)
        pruned = sparsight.select(run, max_latency_ns=0.45 * run.info.reference.latency_ns)
        for kind, model in {"Grown": grown, "Pruned": pruned}.items():
            names = np.array([Identifier(model).names(image, [0, 0, 32, 32])[0] for image in images])
            rows.append(
                {
                    "Seed": seed,
                    "Network": kind,
                    "ns": sparsight.measure(model).latency_ns,
                    "Accuracy, %": 100 - 100 * sparsight.evaluate(model, unseen)["error"],
                    "Named rightly, %": 100 * np.mean(names[test] == labels[test].astype(str)),
                    "Strangers named, %": 100 * np.mean(names[labels >= 10] != "unknown"),
                }
            )
    print_table("Yale B: 200 unseen faces of the 10 enrolled, and all faces of 10 strangers", rows)


if __name__ == "__main__":
    run_parts([table, harder, speed, pruning_and_strangers], __doc__)
