"""`jit.py` reaches into numba in two places. These say why, and fail if a new numba moves either."""

import os
import subprocess
import sys
from pathlib import Path

from sparsight.runtime.jit import internal, kernel

_SCRIPT = """
import sys
import numpy as np
from test_jit import total_of_next
print(total_of_next(np.arange(3, dtype=np.int32)), "numba.np.linalg" in sys.modules)
"""


@internal
def next_number(number):
    return number + 1


@kernel
def total_of_next(numbers):
    return next_number(numbers[2]) + next_number(7) + next_number(len(numbers))


def run(cache, script=_SCRIPT, **variables):
    variables |= {"SPARSIGHT_CACHE": str(cache), "PYTHONPATH": str(Path(__file__).parent)}
    return subprocess.run([sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True)


def test_a_cached_kernel_loads_without_setting_up_the_compiler(tmp_path):
    """Setting it up imports all of numba's library, which takes as long as the rest of a short command."""
    assert [run(tmp_path).stdout.split() for _ in range(2)] == [["15", "True"], ["15", "False"]]
    beyond = _SCRIPT.replace("arange(3", "arange(2")
    assert "IndexError" in run(tmp_path, beyond, NUMBA_BOUNDSCHECK="1").stderr  # not the unchecked code from the cache


def test_a_callee_is_compiled_once_for_all_integers(tmp_path):
    """Numba would compile it for int32, for the literal 7 and for int64."""
    script = _SCRIPT + "from test_jit import next_number; print(len(next_number.signatures))"
    assert run(tmp_path, script).stdout.split()[-1] == "1"
