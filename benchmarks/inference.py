"""A network on one region, on the host and on Cortex-M, beside its rivals.

Needs the `bench` extra, libfann-dev, and onnx2c on the path.
"""

import contextlib
import dataclasses
import subprocess
import tempfile
from pathlib import Path

import cv2
import emlearn
import numpy as np
from common import SHAPES, face_model, face_shape, fann_file, fastest, layers, print_table, run_parts
from onnx import TensorProto, helper, numpy_helper
from sklearn.neural_network import MLPClassifier

import sparsight
from sparsight.export.c import text
from sparsight.export.c.generate import generate_c
from sparsight.export.onnx.classifier import generate_onnx
from sparsight.export.probes import photograph
from sparsight.export.targets.boards import find_board
from sparsight.export.targets.measure import measure, run_harness
from sparsight.optimizer.windows.evolution import cost_model
from sparsight.optimizer.windows.evolution.references import one_hidden_layer
from sparsight.runtime.backends.onnx_graph import open_session
from sparsight.runtime.windows.activations import logistic
from sparsight.runtime.windows.features import FaceFeatures
from sparsight.runtime.windows.network import Network

ROWS = np.random.default_rng(0).integers(0, 128, (256, 400), dtype=np.uint8)
INPUTS = (ROWS.astype(np.float32) - 64) / 64
FAST = "-O3 -march=native -ffast-math"

# `run` is in another file, so that the compiler cannot hoist it out of the loop.
TIMER = r"""
#include <stdio.h>
#include <time.h>
float run(void);
int main(void) {
    double best = 1e30;
    float answer = run();
    for (int burst = 0; burst < 400; burst++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int repeat = 0; repeat < 100; repeat++) run();
        clock_gettime(CLOCK_MONOTONIC, &end);
        double elapsed = (end.tv_sec - start.tv_sec) * 1e7 + (end.tv_nsec - start.tv_nsec) / 100.0;
        best = elapsed < best ? elapsed : best;
    }
    printf("%f %f", best, answer);
}
"""
INPUT = text.table("input", INPUTS[0]).replace("static const ", "") + "\n"


def timed_c(folder, source, flags, files=None):
    """Nanoseconds of `float run(void)`, and what it returns."""
    for name, content in {"timer.c": TIMER, "run.c": source, **(files or {})}.items():
        (folder / name).write_text(content)
    command = f"gcc timer.c run.c {flags} -lm -o timed && ./timed"
    return tuple(
        map(float, subprocess.run(command, shell=True, cwd=folder, capture_output=True, check=True).stdout.split())
    )


def ours(folder, model, batch=False):
    integer = model.card.precision == "int8"
    values = np.pad(ROWS[0] if integer else INPUTS[0], (0, model.tables.value_count - 400))
    source = f'#include "model.h"\n{text.table("values", ROWS if batch else values).replace("static const ", "")}\n'
    call = "model_network(values, scores);"
    if batch:
        call = "static uint8_t batch[MODEL_BATCH_BYTES]; for (int i = 0; i < 256; i += MODEL_BATCH) "
        call += "model_network_batch(values + 400 * i, scores + i, batch);"
    source += f"float run(void) {{ model_score_t scores[256]; {call} return (float)scores[0] / MODEL_SCORE_ONE; }}"
    nanoseconds, logit = timed_c(folder, source, "model.c -O2 -march=native", generate_c(model, "model").files)
    return nanoseconds / (256 if batch else 1), logistic(np.array(logit))


def plain_source(network):
    """Dense loops in float32."""
    tables = "\n".join(text.table(name, array) for name, array in zip("wbvc", layers(network), strict=True))
    hidden = network.hidden
    return f"""#include <math.h>\n{INPUT}{tables}
    float run(void) {{
        float h[{hidden}], out = c[0];
        for (int u = 0; u < {hidden}; u++) {{
            float s = b[u];
            for (int i = 0; i < 400; i++) s += w[400 * u + i] * input[i];
            h[u] = s;
        }}
        for (int u = 0; u < {hidden}; u++) out += v[u] / (1 + expf(-h[u]));
        return 1 / (1 + expf(-out));
    }}"""


def plain_int8_source(network):
    """Dense loops in int8, with a table for the logistic. Only the one output is made a float."""
    first, first_bias, second, second_bias = layers(network)
    assert max(np.abs(first).max(), np.abs(second).max()) <= 0.5
    weights = np.rint(first * 256).clip(-127, 127)
    arrays = {
        "w": weights.astype(np.int8),
        "b": np.rint(first_bias * 256 * 64 - 64 * weights.sum(axis=1)).astype(np.int32),
        "v": np.rint(second * 256).clip(-127, 127).astype(np.int8),
        "curve": np.rint(255 * logistic((np.arange(256) - 127.5) / 16)).astype(np.uint8),
    }
    tables = "\n".join(text.table(name, array) for name, array in arrays.items())
    return f"""#include <stdint.h>\n{text.table("input", ROWS[0]).replace("static const ", "")}\n{tables}
    float run(void) {{
        int32_t out = {round(float(second_bias[0]) * 256 * 255)};
        for (int u = 0; u < {network.hidden}; u++) {{
            int32_t s = b[u];
            for (int i = 0; i < 400; i++) s += w[400 * u + i] * input[i];
            s = (s >> 10) + 128;
            out += v[u] * curve[s < 0 ? 0 : s > 255 ? 255 : s];
        }}
        out = out / (16 * 255) + 128;
        return curve[out < 0 ? 0 : out > 255 ? 255 : out] * (1.0f / 255);
    }}"""


def onnx2c_source(folder, network):
    """From a graph of two dense layers. It needs the program onnx2c on the path."""
    nodes = [
        helper.make_node("Gemm", ["x", "w", "b"], ["sums"], transB=1),
        helper.make_node("Sigmoid", ["sums"], ["hidden"]),
        helper.make_node("Gemm", ["hidden", "v", "c"], ["logit"], transB=1),
        helper.make_node("Sigmoid", ["logit"], ["y"]),
    ]
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size])] for name, size in (("x", 400), ("y", 1))
    )
    weights = [numpy_helper.from_array(array, name) for name, array in zip("wbvc", layers(network), strict=True)]
    graph = helper.make_model(
        helper.make_graph(nodes, "net", *ends, weights), opset_imports=[helper.make_opsetid("", 13)]
    )
    (folder / "net.onnx").write_bytes(graph.SerializeToString())
    source = subprocess.run(["onnx2c", folder / "net.onnx"], capture_output=True, text=True, check=True).stdout
    return f"{source}\n{INPUT}float run(void) {{ float y[1][1]; entry((void *)input, y); return y[0][0]; }}"


def fann(folder, network):
    source = f"""#include <floatfann.h>\n{INPUT}
    float run(void) {{
        static struct fann *net;
        if (!net) net = fann_create_from_file("net");
        return *fann_run(net, input);
    }}"""
    return timed_c(folder, source, "-O2 -lfloatfann", {"net": fann_file(network)})


def emlearn_source(network):
    classifier = MLPClassifier((network.hidden,), "logistic").partial_fit(INPUTS[:2], [0, 1], classes=[0, 1])
    first, first_bias, second, second_bias = layers(network)
    classifier.coefs_, classifier.intercepts_ = [first.T, second.T], [first_bias, second_bias]
    call = "float run(void) { eml_net_infer(&net, input, 400); return net.activations2[0]; }"
    # emlearn builds its own programs in ./tmp.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        return f"{emlearn.convert(classifier, method='loadable').save(name='net')}\n{INPUT}{call}"


def onnxruntime(network, batch):
    """A dense graph of the live units, with bound inputs and outputs."""
    session = open_session(generate_onnx(face_model(network, precision="float32"), bare=True))
    binding, features, scores = session.io_binding(), ROWS[:batch].astype(np.float32), np.empty((batch, 1), np.float32)
    binding.bind_cpu_input("features", features)
    binding.bind_output("scores", "cpu", 0, np.float32, scores.shape, scores.ctypes.data)
    return fastest({"": lambda: session.run_with_iobinding(binding)}, 30, 20)[""] * 1e9 / batch, scores[0, 0]


def host(_, folder):
    single, batched = [], []
    for scattered in False, True:
        for connections in SHAPES:
            network = face_shape(connections, scattered)
            name, expected = f"{connections}{', scattered' * scattered}", logistic(network.sums(INPUTS[:1]))[0, -1]
            rivals = {
                "FANN": fann(folder, network),
                "emlearn": timed_c(folder, emlearn_source(network), f"{FAST} -I {emlearn.includedir}"),
                "onnxruntime": onnxruntime(network, 1),
                "onnx2c": timed_c(folder, onnx2c_source(folder, network), FAST),
                "Plain C": timed_c(folder, plain_source(network), FAST),
                "Plain C, int8": timed_c(folder, plain_int8_source(network), FAST),
            }
            own = {
                precision: ours(folder, face_model(network, precision=precision)) for precision in ("float32", "int8")
            }
            many = {"onnxruntime": onnxruntime(network, 256), "int8": ours(folder, face_model(network), batch=True)}
            assert all(abs(answer - expected) < 0.02 for _, answer in (*rivals.values(), *own.values(), *many.values()))
            times = {key: value[0] for key, value in (rivals | own).items()}
            best_float = min(times[key] for key in rivals if "int8" not in key)
            single.append(
                {
                    "Connections": name,
                    **times,
                    "Best rival / ours, float32": best_float / times["float32"],
                    "Best rival / ours, int8": min(best_float, times["Plain C, int8"]) / times["int8"],
                }
            )
            if not scattered:
                batched.append(
                    {
                        "Connections": name,
                        **{key: value[0] for key, value in many.items()},
                        "Ratio": many["onnxruntime"][0] / many["int8"][0],
                    }
                )
    print_table("Nanoseconds for the network on one region", single)
    print_table("Nanoseconds a region in a batch of 256, change of layout included", batched)


def layouts(_, folder):
    rows = []
    for hidden, side in (12, 4), (12, 8), (12, 16), (24, 8), (48, 4), (48, 8):
        reads = np.zeros((hidden, 20, 20), bool)
        reads[:, :side, :side] = True
        network = one_hidden_layer(reads.reshape(hidden, -1), 1, np.random.default_rng(0))
        models = {
            f"{layout}, {kind}": face_model(network, hardware=layout, precision=kind)
            for layout in ("connections", "nodes")
            for kind in ("int8", "float32")
        }
        rows.append(
            {
                "Hidden": hidden,
                "Connections": network.connections,
                **{name: ours(folder, model)[0] for name, model in models.items()},
            }
        )
    print_table("Nanoseconds for the network in each layout", rows)


def regions(*_):
    """The whole region: resize, plane, histogram, and a network of 600 connections."""
    cv2.setNumThreads(1)
    model, frame, rows = face_model(face_shape(600)), photograph((640, 480)), []
    basis = np.column_stack([np.ones(400), *np.indices((20, 20)).reshape(2, -1)]).astype(np.float32)
    fit, (first, first_bias, second, second_bias) = np.linalg.pinv(basis), layers(model.network)
    judges = {backend: sparsight.Classifier(model, backend) for backend in ("c", "numba", "onnx")}

    def opencv(boxes):
        windows = np.array(
            [cv2.resize(frame[y : y + h, x : x + w], (20, 20), interpolation=cv2.INTER_AREA) for x, y, w, h in boxes]
        ).reshape(-1, 400)
        rest = np.clip(windows - windows @ fit.T @ basis.T + 128, 0, 255).astype(np.uint8)
        inputs = np.array([cv2.equalizeHist(row).ravel() for row in rest], np.float32) / 128 - 1
        return logistic(logistic(inputs @ first.T + first_bias) @ second[0] + second_bias)

    for side in 20, 19, 48, 100, 300:
        boxes = np.column_stack([np.random.default_rng(0).integers(0, 480 - side, (1000, 2)), np.full((1000, 2), side)])
        assert np.median(np.abs(opencv(boxes) - judges["c"].score(frame, boxes))) < 0.03
        calls = {"OpenCV and NumPy": lambda boxes=boxes: opencv(boxes.tolist())}
        calls |= {name: lambda judge=judge, boxes=boxes: judge.score(frame, boxes) for name, judge in judges.items()}
        rows.append({"Side": side, **{name: 1e6 * seconds for name, seconds in fastest(calls, 5).items()}})
    print_table("Nanoseconds for a whole region, from Python, 1000 regions a call", rows)


RIVAL_HEADER = """#include <stddef.h>\n#include <stdint.h>
enum { MODEL_SCRATCH_BYTES = 4, MODEL_FEATURES = 1, MODEL_VALUES = 1, MODEL_OUTPUTS = 1 };
typedef float model_value_t, model_score_t;
typedef struct { const uint8_t *pixels; int width, height, stride, step; } model_frame;
typedef struct { int x, y, width, height; } model_region;
float run(void);
#define model_network(...) run()
#define model_score(...)
#define model_extract(...)
#define model_self_test(...) 0
"""
RIVAL_WORKLOAD = (
    "#define COUNTS_INSTRUCTIONS 1\n#define WORKLOAD_INPUT(x) 0\nenum "
    "{ BURSTS = 1, REPEATS = 1, WORKLOAD_WIDTH, WORKLOAD_HEIGHT };\nconst uint8_t workload_pixels[9];\n"
)


def on_board(source, board):
    """Instructions and flash of `run`, under whichever flags give fewer instructions. Its input is not counted."""
    source = source.replace("\nfloat input[", "\nconst float input[").replace(
        "\nuint8_t input[", "\nconst uint8_t input["
    )
    files = {"model.c": source, "model.h": RIVAL_HEADER, "model_self_test.c": "", "workload.h": RIVAL_WORKLOAD}
    builds = [
        dataclasses.replace(
            board,
            compiler=(*board.compiler, "-I", emlearn.includedir, "-std=gnu99", *flags.split()),
            linking=(*board.linking, "-lm", "--specs=nosys.specs"),
        )
        for flags in ("-O2", "-O3 -ffast-math -funroll-loops")
    ]
    best = min((run_harness(files, build, {"network": "run"}) for build in builds), key=lambda one: one["network"])
    return best["network"], best["network flash"] - (INPUTS if "float input[" in source else ROWS)[0].nbytes


def cortex_m(_, folder):
    rows = []
    for target, sizes in ("cortex-m4", SHAPES), ("cortex-m3", [600]), ("cortex-m0", [600]):
        board = find_board(target)
        for connections in sizes:
            network = face_shape(connections)
            sources = {
                "emlearn": emlearn_source(network),
                "onnx2c": onnx2c_source(folder, network),
                "Plain C, int8": plain_int8_source(network),
            }
            expected = logistic(network.sums(INPUTS[:1]))[0, -1]
            answers = (timed_c(folder, source, f"-O1 -I {emlearn.includedir}")[1] for source in sources.values())
            assert all(abs(answer - expected) < 0.02 for answer in answers)
            cells = {name: on_board(source, board) for name, source in sources.items()}
            for precision in "float32", "int8":
                own = measure(face_model(network, precision=precision), board)
                assert own.matches_host
                cells[f"Ours, {precision}"] = own.network_instructions, own.network_flash_bytes
            shown = {name: f"{instructions:,} ({flash:,})" for name, (instructions, flash) in cells.items()}
            rows.append({"Target": target, "Connections": connections, **shown})
    print_table("Emulated instructions (and bytes of flash), for the network alone", rows)
    figures = {
        target: measure(face_model(face_shape(600)), find_board(target))
        for target in ("cortex-m0", "cortex-m3", "cortex-m4", "cortex-m7", "aarch64", "riscv64")
    }
    print_table(
        "A whole 20x20 region at 600 connections, emulated",
        [
            {
                "Target": name,
                "Instructions": one.instructions,
                "Flash": one.flash_bytes,
                "RAM": one.ram_bytes,
                "Matches": one.matches_host,
            }
            for name, one in figures.items()
        ],
    )


def cost_models(data, folder):
    """Fitted as a search fits them, and checked on other random networks and on evolved ones."""
    cbcl = np.load(Path(data, "faces/cbcl19.npz"))
    run = sparsight.optimize(
        sparsight.Crops.from_arrays(cbcl["x_train"], cbcl["y_train"]), folder / "run", method="tm", generations=40
    )
    fitted, unseen = (
        cost_model.spread_of_networks(FaceFeatures(), 1, count, seed)
        for count, seed in ((cost_model.FITTED_NETWORKS, 0), (25, 1))
    )
    unseen, rows = unseen + list(map(Network.from_arrays, run.parts)), []
    for target, hardware, precision in (
        ("cortex-m4", "connections", "int8"),
        ("cortex-m0", "connections", "int8"),
        ("cortex-m4", "nodes", "int8"),
        ("cortex-m3", "connections", "float32"),
    ):
        measured = [
            measure(face_model(network, hardware=hardware, precision=precision), find_board(target))
            for network in fitted + unseen
        ]
        row = {"Target": f"{target}, {hardware}, {precision}"}
        for name in "instructions", "flash_bytes":
            truth = np.array([getattr(one, f"network_{name}") for one in measured])
            coefficients = cost_model.fit(fitted, list(truth[: len(fitted)]), hardware)
            errors = np.abs(
                [cost_model.terms(network, hardware) @ coefficients for network in unseen] / truth[len(fitted) :] - 1
            )
            row |= {
                f"{name}: within 5%, %": 100 * np.mean(errors <= 0.05),
                f"{name}: median miss, %": 100 * np.median(errors),
            }
        rows.append(row)
    print_table(f"The cost model on {len(unseen)} networks that it was not fitted on", rows)


if __name__ == "__main__":
    run_parts([host, layouts, regions, cortex_m, cost_models], __doc__)
