"""What the page shows, as JSON."""

from typing import Any

from sparsight.camera_demo.channels import Channel
from sparsight.camera_demo.counting_command import Invocation, counting_command
from sparsight.camera_demo.loop import Demo, Look
from sparsight.camera_demo.overlay import captions, colour_numbers, show_thresholds
from sparsight.camera_demo.timings import OWN_PARTS, WINDOW, Figures
from sparsight.runtime.units import show_time


def _time(seconds: float) -> str:
    return show_time(1e9 * seconds)


def frame_state(demo: Demo, look: Look) -> dict[str, Any]:
    colours = colour_numbers(demo.channels, look.sightings)
    boxes = [
        {"place": row[:4], "caption": caption, "colour": colour}
        for sighting, numbers in zip(look.sightings, colours, strict=True)
        for row, caption, colour in zip(sighting.found.rows(), captions(sighting), numbers, strict=True)
    ]
    return {"size": look.picture.image.shape[1::-1], "number": look.picture.number, "boxes": boxes}


def _figures(demo: Demo, figures: Figures) -> dict[str, Any]:
    longest = max(1e-9, *(part.seconds for part in figures.parts.values()))
    highest = max(*figures.latencies, 1.5 * figures.median, 1e-9)
    moving = demo.status != "still"
    facts = {
        "Frames measured": str(len(figures.latencies)),
        "Rate": figures.rate and f"{figures.rate:.0f} fps",
        "Age": moving and _time(figures.age),
        "Dropped": demo.source.live and str(demo.timings.dropped),
        "Unchanged": figures.unchanged and f"{figures.unchanged:.0%}",
        "Back end": demo.backend,
    }
    return {
        "median": _time(figures.median),
        "tail": _time(figures.tail),
        "graph": [
            [1 - back / (WINDOW - 1), 1 - latency / highest] for back, latency in enumerate(figures.latencies[::-1])
        ],
        "parts": [
            {
                "name": name,
                "frame": _time(part.seconds),
                "region": _time(part.seconds / part.regions) if part.regions else "",
                "share": part.seconds / longest,
                "own": name in OWN_PARTS,
            }
            for name, part in figures.parts.items()
        ],
        "facts": [[name, value] for name, value in facts.items() if value],
    }


def _channel(channel: Channel) -> dict[str, Any]:
    places = channel.front_places if len(channel.front) > 1 else []
    return {
        "label": ", ".join(channel.classes),
        "threshold": min(channel.thresholds),
        "threshold_text": show_thresholds(channel.thresholds),
        "front": [
            {"text": f"Member {member.id}: {member.error_test:.1%} error on D_test", "place": place}
            for member, place in zip(channel.front, places, strict=False)
        ],
        "position": channel.position,
        "budget": channel.budget_seconds and _time(channel.budget_seconds),
    }


def demo_state(demo: Demo, invocation: Invocation) -> dict[str, Any]:
    figures, look, controls = demo.timings.figures(), demo.latest, demo.controls
    totals = look.totals if look else {}
    return {
        "status": demo.status,
        "paused": controls.paused,
        "source": demo.source.name,
        "lap": look.lap if look else 0,
        "figures": figures and _figures(demo, figures),
        "channels": [_channel(channel) for channel in demo.channels],
        "can_count": demo.status != "still" and all(channel.tracking for channel in demo.channels),
        "shapes": [
            {"name": name, "points": corners.tolist(), "counts": totals.get(name, {})}
            for name, corners in controls.shapes.items()
        ],
        "command": counting_command(invocation, controls),
        "concealed": invocation.concealed,
    }
