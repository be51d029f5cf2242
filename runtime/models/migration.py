"""All that files of earlier formats need. They are rewritten here, in memory, and nothing else knows of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Json = dict[str, Any]

_NETWORK_ARRAYS = {
    "starts": "int32",
    "sources": "int32",
    "ties": "int32",
    "weights": "float32",
    "biases": "float32",
    "activations": "uint8",
}


def network_layout(shapes: list[list[int]]) -> tuple[dict[str, str], list[dict[str, list[int]]]]:
    """Formats 1 and 2 held only window networks, and listed their inputs, outputs and array lengths."""
    lengths = [dict(zip(_NETWORK_ARRAYS, shape[2:], strict=True)) for shape in shapes]
    return _NETWORK_ARRAYS, [{name: [length] for name, length in network.items()} for network in lengths]


def add_network_sizes(parts: Sequence[Json], shapes: list[list[int]]) -> None:
    for part, shape in zip(parts, shapes, strict=True):
        part["sizes"] = np.array(shape[:2], np.int32)


def _safe_confidence(confidence: float, people: int) -> float:
    """Networks of format 1 never learned from strangers, and give them high scores, the more so the fewer the people.

    The least logit was fitted to such networks on Yale B and ORL; docs/formats.md has the figures.
    """
    return max(confidence, 1 / (1 + math.exp(-min(3 + 16 / people, 9))))


def _classifier(card: Json, version: int) -> Json:
    if version == 1 and card.get("confidence") is not None:
        card["confidence"] = _safe_confidence(card["confidence"], max(len(card["labels"]), 1))
    return {"family": "classifier", "card": card}


def _cascade(card: Json) -> Json:
    renamed = {"joining": "merge_overlap", "swallowing": "suppress_overlap"}
    card = {renamed.get(name, name): value for name, value in card.items()}
    if card.get("least_capacity", 1024) < 1024:  # for a microcontroller
        card["pixels_per_hit"] = 128
    return {"family": "cascade", "card": card}


def _run(info: Json, version: int, part_count: int, digest: Callable[[int], str]) -> Json:
    """Members shared the run's card, or named networks of a pool. Now each has a whole model."""
    models = []
    members = [*info["members"], *filter(None, [info["reference"]])]
    for index, member in enumerate(members):
        if card := member.get("detector"):
            stages = [stage | {"network": number} for number, stage in enumerate(card["stages"])]
            parts = [stage["network"] for stage in card["stages"]]
            models.append({"model": _cascade(card | {"stages": stages}), "parts": parts})
        else:
            own = {name: member[name] for name in ("ranges", "confidence", "scan_logits") if name in member}
            models.append({"model": _classifier(info["card"] | own, version), "parts": [index]})
    searched = info.get("kind", "search") == "search"
    if searched and info["search"]["settings"].get("start_digest"):  # it was the digest of the starting model's file
        info["search"]["settings"]["start_digest"] = digest(len(members) - 1)
    return {"info": info, "models": models, "parts": list(range(len(members), part_count)) if searched else []}


def upgraded(kind: str, version: int, content: Json, part_count: int, digest: Callable[[int], str]) -> Json:
    """The header's content as today's format has it. `digest` gives that of one part."""
    if kind == "run":
        return _run(content, version, part_count, digest)
    if kind == "checkpoint":
        return content | {"settings": {"orientations": 4} | content["settings"]}
    return _cascade(content) if kind == "detector" else _classifier(content, version)
