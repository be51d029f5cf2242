import os
import shutil
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, eventually, free_port, mixed_network, model_of, needs, random_network, refusal, run_json

import sparsight
from sparsight import SparsightError
from sparsight.export.targets import machines
from sparsight.export.targets.boards import EMULATED
from sparsight.export.targets.machines import RECIPES, find_machine
from sparsight.export.toolchain import host_compiler, split_command
from sparsight.runtime.windows.features import CarFeatures

CROSS = needs(*{words.split()[0] for recipe in RECIPES.values() for words in (recipe.gcc, recipe.emulator) if words})
LOCAL = 'compile = "cc -O2 model.c model_self_test.c harness.c posix.c -o program"\n'


NOPS = """
#include <stdint.h>
#define TEN(code) code code code code code code code code code code
uint32_t sparsight_counter(void);
void sparsight_print(const char *text);
int main(void)
{
    volatile uint32_t counts[4];
    counts[0] = sparsight_counter(), counts[1] = sparsight_counter(), counts[2] = sparsight_counter();
    TEN(TEN(TEN(__asm__ volatile("nop");)))
    counts[3] = sparsight_counter();
    sparsight_print(counts[3] - 2 * counts[2] + counts[1] == 1000 ? "exact" : "wrong");
    return 0;
}
"""


@CROSS
@pytest.mark.parametrize("target", EMULATED)
def test_every_emulator_counts_instructions_exactly(target):
    assert find_machine(target).run_c({"main.c": NOPS}) == "exact"


@CROSS
@pytest.mark.parametrize("target", ["cortex-m55", "riscv32", "aarch64", "wasm"])
@pytest.mark.parametrize("statement", ["return 1", "__builtin_trap()"])
def test_a_program_that_fails_or_faults_is_reported(target, statement):
    with pytest.raises(SparsightError, match="running on the target failed"):
        find_machine(target).run_c({"main.c": f"int main(void) {{ {statement}; }}"})


@CROSS
@pytest.mark.parametrize("target", RECIPES)
def test_classifiers_match_the_host(target):
    models = [
        model_of(mixed_network(0)),
        model_of(mixed_network(1, 392, 2), CarFeatures(orientations=8), hardware="nodes"),
        model_of(mixed_network(2), precision="float32"),
    ]
    for model in models:
        measured = sparsight.measure(model, target)
        assert measured.matches_host and (measured.latency_ns is None) == (target in EMULATED)
        assert target not in EMULATED or measured.instructions > measured.network_instructions > 100
        assert measured.flash_bytes > measured.network_flash_bytes > model.tables.weights.nbytes
        assert measured.ram_bytes > measured.stack_bytes > 0


@CROSS
@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m55", "armv7", "aarch64", "riscv32"])
@pytest.mark.parametrize("name", ["face-cascade", "car-cascade"])
def test_cascades_match_the_host(name, target):
    assert sparsight.measure(name, target, frame=(100, 100)).matches_host


@CROSS
@pytest.mark.parametrize(("target", "gcc"), [("host", "cc"), ("cortex-m4", "arm-none-eabi-gcc")])
def test_zig_builds_where_there_is_no_gcc(target, gcc, monkeypatch):
    which, model = shutil.which, model_of(mixed_network(0))
    with_gcc = sparsight.measure(model, target)
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(shutil, "which", lambda name: None if name.endswith(("cc", "clang")) else which(name))
    with_zig = sparsight.measure(model, target)
    assert (with_gcc.compiler, with_zig.compiler) == (gcc, "zig") and with_zig.matches_host
    assert with_zig.flash_bytes > model.tables.weights.nbytes


def test_cc_may_hold_spaces_flags_and_backslashes(tmp_path, monkeypatch):
    assert split_command(r'"C:\Program Files\cc.exe" -IC:\Bob\'s', windows=True) == (
        r"C:\Program Files\cc.exe",
        r"-IC:\Bob\'s",
    )
    compiler = tmp_path / "my tools" / "cc"
    compiler.parent.mkdir()
    compiler.touch(0o755)
    for text, words in (f"{compiler}", ()), (f"'{compiler}' -m32", ("-m32",)):
        monkeypatch.setenv("CC", text)
        assert host_compiler() == (str(compiler), *words)
    monkeypatch.setenv("CC", "'cc")
    with pytest.raises(SparsightError, match="no closing quotation"):
        host_compiler()


@CROSS
def test_face_tiny_fits_a_cortex_m4():
    (measured,) = run_json("measure", "face-tiny", "--target", "cortex-m4", "--frame", "160x120")
    assert measured["matches_host"] and measured["latency_ns"] is None
    assert measured["instructions"] <= 4e6 and measured["flash_bytes"] <= 32_000 and measured["ram_bytes"] <= 24_000


@CROSS
def test_each_layouts_instructions_follow_its_own_count():
    def instructions(hidden, density, hardware):
        model = model_of(random_network(np.random.default_rng(0), hidden=hidden, density=density), hardware=hardware)
        return sparsight.measure(model, "cortex-m4").network_instructions

    assert instructions(7, 0.02, "nodes") == instructions(7, 0.9, "nodes")
    assert instructions(15, 0.02, "nodes") / instructions(7, 0.02, "nodes") == pytest.approx(2, rel=0.1)
    assert instructions(7, 0.9, "connections") > 5 * instructions(7, 0.02, "connections")


@CROSS
def test_a_missed_budget_gives_the_figures_and_writes_nothing(tmp_path, model_file):
    message = refusal(
        "export", model_file, "-o", tmp_path / "out", "--target", "cortex-m4", "--max-flash", "1kB", "--max-ram", "100"
    )
    assert "bytes of flash, over the budget of 1000" in message and "RAM" in message and not (tmp_path / "out").exists()


def test_a_missing_toolchain_names_its_package(model_file, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SparsightError, match="apt-get install qemu-system-arm"):
        sparsight.measure(model_file, "cortex-m4")
    monkeypatch.setattr(machines, "zig_compiler", lambda: None)
    with pytest.raises(SparsightError, match=r"pip install .*\[cc\].*apt-get install gcc-arm-none-eabi"):
        sparsight.measure(model_file, "cortex-m4")


@needs("cc")
@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('run = "sleep 600 & echo $! > $BOARD/child; wait"\ntimeout = 0.5', "did not finish within 0.5 s"),
        ('run = "echo hello"', "did not report.*hello"),
        ('run = "echo broken; false"', "status 1: broken"),
        ('runs = "./program"', "unknown field `runs`"),
        ('run = ""', "length >= 1 - at `run`"),
        ('run = "sh\u00a0-c ./program"', "`run` has a no-break space"),
        ('run = "sh -c \u201c./program\u201d"', "`run` has a left double quotation mark"),
    ],
)
def test_a_misbehaving_board_gets_a_message(lines, message, model_file, tmp_path):
    (tmp_path / "board.toml").write_text(LOCAL + lines, encoding="utf-8")
    with pytest.raises(SparsightError, match=message):
        sparsight.measure(model_file, str(tmp_path / "board.toml"))
    if (tmp_path / "child").exists():
        status = Path("/proc", (tmp_path / "child").read_text().strip(), "status")
        eventually(lambda: not status.exists() or "zombie" in status.read_text())


@needs("cc")
def test_a_board_that_computes_wrongly_is_caught(model_file, tmp_path):
    sabotage = "sed -i 's/CURVE_SHIFT 22/CURVE_SHIFT 23/; s/SCORE_SHIFT 16/SCORE_SHIFT 17/' model.c && "
    (tmp_path / "board.toml").write_text(LOCAL.replace('"cc', f'"{sabotage}cc') + 'run = "./program"')
    assert not sparsight.measure(model_file, str(tmp_path / "board.toml")).matches_host


@needs("sshd", "ssh", "cc")
def test_the_example_board_file_works_over_ssh(model_file, tmp_path, monkeypatch):
    port = free_port()
    for key in "host", "user":
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    server = f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
    (tmp_path / "sshd_config").write_text(
        server + "StrictModes no\nPidFile none\nPasswordAuthentication no\nUsePAM yes\n"
    )
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "ssh_config").write_text(
        f"Host board\nHostName 127.0.0.1\nPort {port}\nIdentityFile "
        f"{tmp_path}/user\nUserKnownHostsFile {tmp_path}/known\n"
    )
    example = (ROOT / "examples/ssh_board.toml").read_text()
    (tmp_path / "board.toml").write_text(
        example.replace("aarch64-linux-gnu-", "").replace("ssh -o", f"ssh -F {tmp_path}/ssh_config -o")
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([shutil.which("sshd"), "-D", "-f", tmp_path / "sshd_config"]) as sshd:
        try:
            eventually(listening)
            measured = sparsight.measure(model_file, str(tmp_path / "board.toml"))
        finally:
            sshd.terminate()
    assert measured.matches_host and measured.latency_ns > measured.network_ns > 0 and measured.flash_bytes > 1000
