"""Contact sheets: rows of small pictures under headings."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from sparsight.runtime.detections import Boxes
from sparsight.runtime.files import write_atomically
from sparsight.runtime.vectors.subset import U8

TILE, ACROSS, HEADING = 96, 12, 28


def tile(image: U8, box: Boxes | None = None, caption: str = "") -> U8:
    """A whole small picture, or the surroundings of a box with the box drawn."""
    if box is None:
        out = cv2.cvtColor(cv2.resize(image, (TILE, TILE), interpolation=cv2.INTER_NEAREST_EXACT), cv2.COLOR_GRAY2BGR)
    else:
        scale = TILE / (1.6 * max(*box[2:], 1))
        shift = TILE / 2 - scale * (box[:2] + box[2:] / 2)
        out = cv2.cvtColor(
            cv2.warpAffine(image, np.column_stack([scale * np.eye(2), shift]), (TILE, TILE)), cv2.COLOR_GRAY2BGR
        )
        cv2.rectangle(out, np.rint(scale * box + [*shift, 0, 0]).astype(int).tolist(), (70, 190, 255), 1)
    if caption:
        out[-14:, : 8 * len(caption) + 4] = 0
        cv2.putText(out, caption, (2, TILE - 3), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255), 1, cv2.LINE_AA)
    return np.asarray(out)


def save_sheet(groups: Mapping[str, Sequence[U8]], path: Path) -> None:
    pitch, bands = TILE + 2, []
    for heading, tiles in groups.items():
        band = np.full((HEADING + pitch * -(-len(tiles) // ACROSS), ACROSS * pitch, 3), 255, np.uint8)
        cv2.putText(band, heading, (2, HEADING - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (30, 30, 30), 1, cv2.LINE_AA)
        for index, one in enumerate(tiles):
            y, x = HEADING + index // ACROSS * pitch, index % ACROSS * pitch
            band[y : y + TILE, x : x + TILE] = one
        bands.append(band)
    write_atomically(path, cv2.imencode(".png", np.vstack(bands))[1].tobytes())
