"""A detector's instructions, flash and RAM on every emulated target. Counts do not depend on the machine's load.

python benchmarks/targets.py [MODEL] [--frame WxH] [--zig]
"""

import argparse

from common import print_table

from sparsight.export.targets.boards import EMULATED
from sparsight.export.targets.machines import find_machine
from sparsight.export.targets.measure import measure, picture_for
from sparsight.runtime.models.loading import load_model
from sparsight.runtime.units import parse_size


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="face-tiny")
    parser.add_argument("--frame", default="160x120")
    parser.add_argument("--zig", action="store_true", help="build with zig, and not with each target's GCC")
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    picture, rows = picture_for(model, parse_size(arguments.frame)), []
    for target in EMULATED:
        measured = measure(model, find_machine(target, arguments.zig), picture)
        assert measured.matches_host, f"{target} gives other boxes than the host"
        rows.append(
            {
                "Target": f"`{target}`",
                "Compiler": measured.compiler,
                "Instructions": f"{measured.instructions:,}",
                "Flash, bytes": f"{measured.flash_bytes:,}",
                "RAM, bytes": f"{measured.ram_bytes:,}",
            }
        )
    print_table(f"{arguments.model} on one frame of {arguments.frame}, emulated", rows)


if __name__ == "__main__":
    main()
