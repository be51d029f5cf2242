"""What `label` leaves for people and tools: COCO annotations, a contact sheet and a summary."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sparsight.optimizer.data.scenes import Scene, as_indices
from sparsight.optimizer.labelling.folder import Seen
from sparsight.optimizer.labelling.verdicts import SCORE, WORD, Rows, best_scores, judged, thresholds
from sparsight.optimizer.reports.sheets import ACROSS, WIDE_ACROSS, evenly, scene_tile, sheet_png, tile
from sparsight.runtime.detections import areas

SCENES_SHOWN = 3 * WIDE_ACROSS
MAX_WORDS_SHOWN = 12


class Labels:
    def __init__(self, folder: Path, seen: list[Seen], given: Mapping[str, float]) -> None:
        self._seen, self._words, name = seen, seen[0].job.words, seen[0].job.teacher
        self.teacher = Path(name).name if Path(name).is_absolute() else name
        self.terms = f"Boxes are model-labelled by {self.teacher} (licence: {seen[0].licence or 'not stated'})"
        rows = [np.array(one.rows, np.float64).reshape(-1, 6) for one in seen]
        self._best = [best_scores(rows, number) for number in range(len(self._words))]
        self._limits = [
            thresholds(best, seen[0].scale, given.get(word)) for best, word in zip(self._best, self._words, strict=True)
        ]
        self._verdicts = [judged(one, self._limits) for one in rows]
        self._scenes = [
            Scene(folder / one.file_name, sure[:, :4], unsure[:, :4], class_id=as_indices(sure[:, WORD]))
            for one, (sure, unsure) in zip(seen, self._verdicts, strict=True)
        ]

    def _of_word(self, number: int) -> list[tuple[Rows, Rows]]:
        return [(sure[sure[:, WORD] == number], unsure[unsure[:, WORD] == number]) for sure, unsure in self._verdicts]

    def _facts(self, number: int) -> dict[str, float]:
        sure, unsure = zip(*self._of_word(number), strict=True)
        shares = np.concatenate(
            [areas(rows) / (one.width * one.height) for rows, one in zip(sure, self._seen, strict=True)]
        )
        return {
            "boxes": len(shares),
            "images": sum(len(rows) > 0 for rows in sure),
            "unsure": sum(map(len, unsure)),
            "threshold": round(self._limits[number].sure, 3),
            "best_score": round(float(self._best[number].max()), 3),
            "size": round(float(np.median(shares)) ** 0.5, 3) if len(shares) else 0,  # as a share of the image's side
        }

    def summary(self) -> dict[str, dict[str, float]]:
        return {word: self._facts(number) for number, word in enumerate(self._words)}

    def coco(self, data_terms: str) -> bytes:
        """With every field that importers expect. Unsure boxes are `iscrowd`, which COCO's scoring ignores too."""
        images, boxes = [], list[dict[str, Any]]()
        for image_id, (one, verdict) in enumerate(zip(self._seen, self._verdicts, strict=True), start=1):
            extras = {"split": one.split or None, "sequence": one.sequence, "frame": one.frame, "time": one.seconds}
            images.append(
                {"id": image_id, "file_name": one.file_name, "width": one.width, "height": one.height}
                | {key: value for key, value in extras.items() if value is not None}
            )
            for unsure, rows in enumerate(verdict):
                for *box, score, word in rows.tolist():
                    boxes.append(
                        {"id": len(boxes) + 1, "image_id": image_id, "category_id": int(word) + 1, "bbox": box}
                        | {"area": round(box[2] * box[3], 1), "segmentation": [], "iscrowd": unsure, "score": score}
                    )
        terms = "; ".join(filter(None, [data_terms, self.terms]))
        content = {
            "info": {"description": self.terms, "teacher": self.teacher, "terms": terms},
            "licenses": [],
            "categories": [{"id": n, "name": word, "supercategory": ""} for n, word in enumerate(self._words, start=1)],
            "images": images,
            "annotations": boxes,
        }
        return msgspec.json.format(msgspec.json.encode(content), indent=1)

    def sheet(self) -> bytes:
        """Whole images, and for each word the boxes on either side of its threshold, where the mistakes are."""
        with_boxes, without = ([one for one in self._scenes if bool(len(one.boxes)) == has] for has in (True, False))
        groups = {
            f"Model-labelled by {self.teacher}. Thin grey boxes are unsure, and teach nothing": [
                scene_tile(one, self._words) for one in evenly(with_boxes, SCENES_SHOWN)
            ],
            f"No sure box: {len(without)} images": [
                scene_tile(one, self._words) for one in evenly(without, WIDE_ACROSS)
            ],
        }
        for number, word in enumerate(self._words[:MAX_WORDS_SHOWN]):
            for side, title, sign in (0, "the weakest sure boxes", 1), (1, "the strongest unsure boxes", -1):
                pairs = zip(self._scenes, self._of_word(number), strict=True)
                boxes = [(scene, row) for scene, verdict in pairs for row in verdict[side]]
                groups[f"{word}: {title}"] = [
                    tile(scene.colour(), row[:4], f"{row[SCORE]:.2f}")
                    for scene, row in sorted(boxes, key=lambda box: sign * box[1][SCORE])[:ACROSS]
                ]
        return sheet_png({title: tiles for title, tiles in groups.items() if tiles})
