"""One epoch on one core: the gradient on the training set, and a forward pass on the validation set.

Needs the `bench` extra and libfann-dev. Usage: python benchmarks/training.py
"""

import ctypes
import ctypes.util
import tempfile

import numpy as np
import torch
from common import face_shape, fann_file, fastest, layers, print_table
from threadpoolctl import threadpool_limits

from sparsight.export.toolchain import HOST_FLAGS, shared_library
from sparsight.optimizer.windows.evolution.references import one_hidden_layer
from sparsight.optimizer.windows.training.rprop import Schedule, gradient, train
from sparsight.optimizer.windows.training.tiles import make_tiles

EPOCHS = 50
# Twelve independent sums keep both multiply-add units of a core busy. The vector is the widest that the CPU has.
PEAK = """
#if defined(__AVX512F__)
#define BYTES 64
#elif defined(__AVX__)
#define BYTES 32
#else
#define BYTES 16
#endif
typedef float vector __attribute__((vector_size(BYTES)));
volatile float sink;
long multiply_adds(long rounds) {
    vector sums[12], factor = (vector){0} + (sink + 0.5f);
    for (int i = 0; i < 12; i++) sums[i] = factor + (float)i;
    for (long round = 0; round < rounds; round++) {
        #pragma GCC unroll 12
        for (int i = 0; i < 12; i++) sums[i] = sums[i] * factor + factor;
    }
    for (int i = 1; i < 12; i++) sums[0] += sums[i];
    for (int i = 0; i < BYTES / 4; i++) sink += sums[0][i] * 1e-9f;
    return rounds * 12 * (BYTES / 4);
}"""


def peak():
    """The float32 multiply-adds a second that one core can do, with nothing to load."""
    loop = ctypes.CDLL(str(shared_library({"peak.c": PEAK}, (*HOST_FLAGS, "-ffp-contract=fast")))).multiply_adds
    loop.restype, loop.argtypes = ctypes.c_long, [ctypes.c_long]
    return loop(100_000) / fastest({"": lambda: loop(100_000)}, rounds=500)[""]


def numpy_epoch(network, x, y, validation):
    first, first_bias, second, second_bias = layers(network)
    mask, first = (first != 0).T.copy(), first.T.copy()

    def logistic(sums):
        sums *= 0.5
        np.tanh(sums, out=sums)
        sums *= 0.5
        sums += 0.5
        return sums

    def forward(rows):
        hidden = logistic(rows @ first + first_bias)
        return hidden, logistic(hidden @ second[0] + second_bias)

    def epoch():
        hidden, out = forward(x)
        delta = (out - y) * out * (1 - out)
        inner = hidden * (1 - hidden)
        inner *= delta[:, None] * second
        forward(validation)
        return ((x.T @ inner) * mask).T, inner.sum(axis=0), delta @ hidden, delta.sum()

    return epoch


def torch_epoch(network, x, y, validation):
    weights = [torch.tensor(array, requires_grad=True) for array in layers(network)]
    mask, (x, y, validation) = weights[0] != 0, map(torch.tensor, (x, y, validation))

    def forward(rows):
        hidden = torch.sigmoid(torch.nn.functional.linear(rows, weights[0] * mask, weights[1]))
        return torch.sigmoid(torch.nn.functional.linear(hidden, weights[2], weights[3]))[:, 0]

    def epoch():
        with torch.no_grad():
            forward(validation)
        return [one.numpy() for one in torch.autograd.grad(((forward(x) - y) ** 2).sum() / 2, weights)]

    return epoch


def fann_epoch(network, x, y, validation):
    fann, pointer = ctypes.CDLL(ctypes.util.find_library("floatfann")), ctypes.c_void_p
    fann.fann_create_from_file.restype = fann.fann_read_train_from_file.restype = pointer

    def load(reader, content):
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(content)
            file.flush()
            return pointer(reader(file.name.encode()))

    def samples(rows, targets):
        lines = (f"{' '.join(map(str, row.tolist()))}\n{target}" for row, target in zip(rows, targets, strict=True))
        return load(fann.fann_read_train_from_file, "\n".join([f"{len(rows)} {rows.shape[1]} 1", *lines, ""]))

    net = load(fann.fann_create_from_file, fann_file(network))
    learned, checked = samples(x, y), samples(validation, y[: len(validation)])
    return lambda: (fann.fann_train_epoch(net, learned), fann.fann_test_data(net, checked))


def compare(name, network, samples, validation_samples):
    rng = np.random.default_rng(1)
    features = rng.integers(0, 128, (samples + validation_samples, network.inputs), dtype=np.uint8)
    labels = (features[:, ::7].sum(axis=1) > 63.5 * len(features[0, ::7])).astype(int)
    inputs = (features.astype(np.float32) - 64) / 64
    arrays = network, inputs[:samples], labels[:samples].astype(np.float32), inputs[samples:]
    tiles = [make_tiles(features[part], labels[part], 64, 1) for part in (slice(samples), slice(samples, None))]
    rivals = {"PyTorch": torch_epoch(*arrays), "NumPy": numpy_epoch(*arrays), "FANN": fann_epoch(*arrays)}
    ours = network.matrix(gradient(network, tiles[0])[: -network.units])[: network.hidden, : network.inputs]
    for rival in "PyTorch", "NumPy":
        np.testing.assert_allclose(rivals[rival]()[0], ours, atol=1e-3 * np.abs(ours).max())
    times = fastest({**rivals, "Sparsight": lambda: train(network, *tiles, Schedule(EPOCHS))}, repeats=3)
    times["Sparsight"] /= EPOCHS  # the Rprop step, the plan and a last pass are counted against us
    return {
        "Network": name,
        **{key: 1e3 * value for key, value in times.items()},
        "Ratio": min(times[rival] for rival in rivals) / times["Sparsight"],
        "G multiply-adds/s": network.connections * (2 * samples + validation_samples) / times["Sparsight"] / 1e9,
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    generator = np.random.default_rng(0)
    dense, thinned = (one_hidden_layer(generator.random((22, 196)) < share, 1, generator) for share in (1, 0.1))
    with threadpool_limits(1):
        rows = [
            compare("Face reference, 3000 + 1400", face_shape(2905), 3000, 1400),
            compare("600 connections, 3000 + 1400", face_shape(600), 3000, 1400),
            compare("Dense 196-22-1, 5000 + 5000", dense, 5000, 5000),
            compare("The same, 10% kept", thinned, 5000, 5000),
        ]
    billions = peak() / 1e9
    rows = [row | {"Share of the peak, %": 100 * row["G multiply-adds/s"] / billions} for row in rows]
    print_table(f"Milliseconds an epoch; the core's peak is {billions:.0f} G multiply-adds/s", rows)
