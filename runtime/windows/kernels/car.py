"""The car features of Roth, Gepperth and Igel: each orientation's share of the edge energy, in a grid of cells."""

from sparsight.runtime.jit import inlined, kernel
from sparsight.runtime.vectors.rows import STRIP, add_edges
from sparsight.runtime.vectors.subset import I32, U8, quotient


@inlined
def energy_shares(out: U8, energies: I32, orientations: int, floor: int) -> None:
    """One cell's energies as shares, from 0 to 127, of their sum plus a floor. A cell with no edges gives zeros."""
    total = energies[0] + energies[1] + energies[2] + energies[3] + floor
    shift = 8 if total >= (1 << 23) else 0  # keeps 127 times the energy within 32 bits
    total = max(total >> shift, 1)
    for orientation in range(orientations):
        out[orientation] = quotient(127 * (energies[orientation] >> shift) + (total >> 1), total)


@kernel
def car_features(
    out: U8,
    region: U8,
    stride: int,
    step: int,
    width: int,
    height: int,
    cells: int,
    orientations: int,
    threshold: int,
    floor: int,
    unread: int,
    sums: I32,
) -> None:
    """`cells` x `cells` x `orientations` features of 7 bits. The region is not resized; its border feeds gradients.

    `unread` has a bit for each row of cells that no network reads. Those come out as zeros.
    """
    columns = max(width - 2, 0)
    rows = max(height - 2, 0)
    strip = min(STRIP, columns)
    energies = sums[orientations * STRIP :]
    for band in range(cells):
        top = quotient(band * rows, cells)
        bottom = quotient((band + 1) * rows, cells)
        for index in range(cells * orientations):
            energies[index] = 0
        cell = 0
        wanted = 0 if ((unread >> band) & 1) == 1 else columns
        for start in range(0, wanted, STRIP):
            left = min(start, columns - strip)  # the last strip overlaps, so that it is a full one
            add_edges(
                sums,
                region[top * stride + left * step :],
                stride,
                step,
                strip,
                bottom - top,
                threshold,
                orientations >> 3,
            )
            x = start
            while x < left + strip:
                cell_end = quotient((cell + 1) * columns, cells)
                end = min(cell_end, left + strip)
                for orientation in range(orientations):
                    total = 0
                    for column in range(x - left, end - left):
                        total += sums[orientation * STRIP + column]
                    energies[cell * orientations + orientation] += total
                if end == cell_end:
                    cell += 1
                x = end
        for first in range(0, cells * orientations, orientations):
            energy_shares(
                out[band * cells * orientations + first :],
                energies[first:],
                orientations,
                floor * quotient(columns, cells) * quotient(rows, cells),
            )
