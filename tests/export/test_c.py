import re
import subprocess
from pathlib import Path

import msgspec
import numpy as np
import pytest
from support import TINY, mixed_network, model_of, needs, random_network

from sparsight import SparsightError, load_model
from sparsight.export.c.generate import generate_c
from sparsight.export.c.text import identifier
from sparsight.export.verify import verify_c
from sparsight.optimizer.windows.growth.topology import cascade_network, nguyen_widrow
from sparsight.runtime.windows.activations import RELU
from sparsight.runtime.windows.cascade import CascadeModel, Stage
from sparsight.runtime.windows.features import CarFeatures, IdentityFeatures
from sparsight.runtime.windows.network import Network

STRICT = "-std=c99 -Wall -Wextra -Wconversion -pedantic -Werror"


def tied_model(**card):
    network, _ = cascade_network(551, True, 1, 3)
    values = nguyen_widrow(network, np.random.default_rng(0), 2)
    return model_of(
        network.with_weights(values[: -network.units], values[-network.units :]), IdentityFeatures(), **card
    )


def equalised_detector():
    """The tiny cascade's first stage, then one on the face classifier's features."""
    tiny, rng = load_model(TINY), np.random.default_rng(0)
    mask = np.zeros((5, 405), bool)
    mask[:4, :400], mask[4, 400:404] = rng.random((4, 400)) < 0.2, True
    network = Network.from_matrix(mask, rng.normal(0, 0.3, mask.shape), np.zeros(5), 1, [2, 2, 2, 2, 3])
    second = Stage(network=1, ranges=((0, 5),) * 5, stride=2, equalised=True)
    return CascadeModel(
        (tiny.networks[0], network), msgspec.structs.replace(tiny.card, stages=(tiny.card.stages[0], second))
    )


MODELS = {
    "face connections int8": lambda: model_of(mixed_network(0)),
    "face nodes float32": lambda: model_of(mixed_network(1), hardware="nodes", precision="float32"),
    "car nodes int8": lambda: model_of(mixed_network(2, 196, 3), CarFeatures(), hardware="nodes"),
    "car connections float32": lambda: model_of(mixed_network(3, 648), CarFeatures(2, 9, 5, 8), precision="float32"),
    "car of few cells": lambda: model_of(
        random_network(np.random.default_rng(0), 196, 2, 1, 0.005, (RELU,)), CarFeatures()
    ),
    "relu spans int8": lambda: model_of(random_network(np.random.default_rng(0), 400, 10, 1, 0.5, (RELU,))),
    "identity tied int8": tied_model,
    "identity slopes int8": lambda: model_of(mixed_network(4, 1024, 2), IdentityFeatures(slopes=True)),
    "face detector": lambda: load_model(TINY),
    "car detector": lambda: load_model("car-cascade").with_card(frame=(300, 200)),
    "equalised detector": equalised_detector,
}


def shell(command, folder, **options):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, **options)
    assert done.returncode == 0, (command, done.stderr.decode()[-3000:])
    return done.stdout.decode()


def write(folder, model, name="model"):
    for file, text in generate_c(model, name).files.items():
        (folder / file).write_text(text)


@needs("gcc", "clang", "arm-none-eabi-gcc", "aarch64-linux-gnu-gcc", "qemu-aarch64")
@pytest.mark.parametrize("kind", MODELS)
def test_the_c_is_warning_free_safe_and_the_same_on_every_instruction_set(kind, tmp_path):
    write(tmp_path, MODELS[kind]())
    sources = (
        f"-DROUNDS={25 if 'detector' in kind else 200} -I. model.c model_self_test.c "
        f"{Path(__file__).with_name('fuzz.c')} -o fuzz"
    )
    checked = "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all"
    digests = {
        shell(f"gcc {STRICT} {checked} -march=native {sources} && ./fuzz", tmp_path),
        shell(f"clang {STRICT} {checked} -DSPARSIGHT_PORTABLE {sources} && ./fuzz", tmp_path),
        shell(f"aarch64-linux-gnu-gcc {STRICT} -O2 -static {sources} && qemu-aarch64 fuzz", tmp_path),
    }
    assert len(digests) == 1
    for compiler in (
        "gcc -O2",
        "gcc -O2 -march=native",
        "clang -O2 -march=native",
        "arm-none-eabi-gcc -Os -mcpu=cortex-m4 -mthumb",
    ):
        shell(f"{compiler} {STRICT} -c model.c", tmp_path)


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("kind", [kind for kind in MODELS if "float32" not in kind])
def test_int8_needs_no_floating_point_heap_or_mutable_static(kind, tmp_path):
    write(tmp_path, MODELS[kind]())
    symbols = [
        line.split()[-2:]
        for line in shell(
            "arm-none-eabi-gcc -O2 -mcpu=cortex-m0 -c model.c && arm-none-eabi-nm model.o", tmp_path
        ).splitlines()
    ]
    assert all(
        re.fullmatch("mem(cpy|move|set)|__aeabi_u?idiv(mod)?", name) for letter, name in symbols if letter == "U"
    )
    assert not [name for letter, name in symbols if letter in "bBdDC"]
    assert all(name.startswith("model_") for letter, name in symbols if letter in "TR")


@needs("g++")
def test_two_oddly_named_models_link_into_one_cpp_program(tmp_path):
    labels = ('a"b\\ */ ??/ \n%s', "\u9854 \u00e4")
    names = [identifier(name) for name in ("3 \u00c4pfel-*/", "string")]
    for seed, name in enumerate(names):
        write(tmp_path, model_of(mixed_network(seed), labels=labels, data_terms="*/ #error no ??/\n/* \\"), name)
    calls = " + ".join(f"{name}_self_test(scratch, sizeof scratch)" for name in names)
    includes = "".join(f'#include "{name}.h"\n' for name in names)
    body = f'std::printf("%s|%s", {names[0]}_labels[0], {names[1]}_labels[1]); return {calls};'
    (tmp_path / "main.cpp").write_text(
        f"#include <cstdio>\n{includes}static uint32_t scratch[4096];\nint main() {{ {body} }}\n"
    )
    assert shell(
        f"gcc {STRICT} -I. -c *.c && g++ -Wall -Wextra -Werror -I. main.cpp *.o && ./a.out", tmp_path
    ) == "|".join(labels)
    shell(f"g++ -Wall -Werror -march=native -x c++ -c {names[0]}.c", tmp_path)


@needs("cc")
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_tied_weights_are_stored_once(precision):
    model = tied_model(precision=precision)
    untied = model_of(model.network.untied(), IdentityFeatures(), precision=precision)
    from_plane = len(
        np.unique((model.network.targets * 4096 + model.network.sources // 4)[model.network.sources < 1024])
    )
    assert untied.tables.weights.size - model.tables.weights.size == 4 * from_plane // 2
    assert "features identical" in verify_c(model, "model", generate_c(model, "model"))
    rows = np.random.default_rng(0).integers(0, 128, (20, 1024), dtype=np.uint8)
    from sparsight.runtime.windows.scorers import as_logits, network_scores

    gaps = as_logits(network_scores(model.tables, rows, 64)) - model.network.sums((rows - 64.0) / 64)[:, -3:]
    assert np.abs(gaps).max() < (0.1 if precision == "int8" else 1e-3)


@needs("cc")
def test_verification_catches_a_wrong_weight():
    model = model_of(random_network(np.random.default_rng(0)))
    sources = generate_c(model, "model")
    sources.files["model.c"] = re.sub(
        r"(weight_table\[\d+\] ALIGNED = \{\n(?:    /\*.*\n)?    )-?\d+", r"\g<1>-127", sources.files["model.c"]
    )
    with pytest.raises(SparsightError, match=r"self-test|does not match"):
        verify_c(model, "model", sources)
