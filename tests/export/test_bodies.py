"""Every instruction set's bodies against their definitions, on the host or under emulation."""

import dataclasses

import pytest
from primitives import CASES, compared, comparing_program, runnable_sets
from support import needs

from sparsight.export.c.sets import SETS, header
from sparsight.export.targets.machines import find_machine


@pytest.fixture(scope="module")
def program():
    return comparing_program(rounds=40)


def test_every_body_has_cases():
    bodies = {mark for one in SETS for mark in header(one.name).sections if not mark.startswith("for ")}
    assert bodies == {getattr(primitive, "definition", primitive).__name__ for primitive in CASES}


@needs("cc", "arm-none-eabi-gcc", "qemu-system-arm", "arm-linux-gnueabihf-gcc", "aarch64-linux-gnu-gcc", "node")
@pytest.mark.parametrize("chosen", runnable_sets(), ids=lambda one: one.name)
def test_bodies_give_the_bits_of_their_definitions(chosen, program):
    name, results = compared(find_machine(chosen.target), program, chosen.flags)
    assert name == chosen.name.replace("_", "-") and len(results) == len(CASES)
    assert not [primitive for primitive, (wrong, _, _) in results.items() if wrong]


@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_a_build_with_no_flags_finds_dot_products_when_it_runs(program):
    plain_build = dataclasses.replace(find_machine("aarch64-dotprod"), compiler=find_machine("aarch64").compiler)
    name, results = compared(plain_build, program, ())
    assert name == "sdot" and not any(wrong for wrong, _, _ in results.values())
