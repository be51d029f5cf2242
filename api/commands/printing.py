"""Results go to standard output, and progress and remarks to standard error."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparsight.runtime.models.archive import Member, Run

LOG_SECONDS = 5  # between lines of progress, where there is no terminal


def remark(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def print_rows(rows: list[dict[str, str]]) -> None:
    widths = [max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]]
    for cells in [list(rows[0]), *(list(row.values()) for row in rows)]:
        print("  ".join(cell.rjust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())


def print_facts(facts: dict[str, Any], as_json: bool) -> None:
    def shown(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{key}: {shown(inner)}" for key, inner in value.items())
        if isinstance(value, list) and all(isinstance(inner, str) for inner in value):
            return ", ".join(value)
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    if as_json:
        print_json(facts)
        return
    for name, value in facts.items():
        if isinstance(value, dict) and value and all(isinstance(row, dict) for row in value.values()):
            print()
            rows = [{name: key} | row for key, row in value.items()]
            print_rows(
                [
                    {key.replace("_", " "): "" if cell is None else shown(cell) for key, cell in row.items()}
                    for row in rows
                ]
            )
        elif value is not None:
            print(f"{name.replace('_', ' '):<{max(map(len, facts))}}  {shown(value)}")


def print_front(run: "Run", as_json: bool) -> None:
    from sparsight.optimizer.reports.tables import cost_note, error_note, member_row, readable_rows
    from sparsight.runtime.models.choosing import knee

    front, reference = run.front, run.info.reference
    if as_json:
        print_json([member_row(member) for member in front])
        return
    shown, marks = [*front, reference] if reference else front, {knee(run, front).id: "knee", -1: "reference"}
    print_rows(
        [row | {"": marks.get(member.id, "")} for row, member in zip(readable_rows(run, shown), shown, strict=True)]
    )
    print(f"{cost_note(run)}\n{error_note(run)}")


def print_choice(run: "Run", member: "Member", path: object, as_json: bool) -> None:
    from sparsight.optimizer.reports.tables import error_note, member_row, readable_rows

    if as_json:
        print_json({"model": str(path), **member_row(member)})
        return
    print_rows(readable_rows(run, [member]))
    print(f"Wrote {path}. {error_note(run)}")


@contextmanager
def progress(start: str) -> Iterator[Callable[[str, float], None]]:
    """Yields a function that takes a description and the share that is done."""
    if sys.stderr.isatty():
        from rich import progress as bars
        from rich.console import Console

        columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(20), bars.TimeElapsedColumn()
        with bars.Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4
        ) as bar:
            task = bar.add_task(start, total=1)
            yield lambda text, share: bar.update(task, description=text, completed=share)
        return
    last = -float(LOG_SECONDS)

    def log(text: str, share: float) -> None:
        nonlocal last
        if time.monotonic() - last >= LOG_SECONDS:
            last = time.monotonic()
            remark(f"{text} ({share:.0%})")

    yield log


@contextmanager
def search_progress(time_limit: float | None = None) -> Iterator[Callable[["Run", int], None]]:
    """Shows the generation, the front and the time left."""
    started, beats = time.monotonic(), []
    with progress("reading the data, and training the reference") as show:

        def watch(run: "Run", generations: int) -> None:
            now, generation, members = time.monotonic(), run.info.generation, run.info.members
            beats.append(now)
            del beats[:-10]
            left = (generations - generation) * (now - beats[0]) / max(len(beats) - 1, 1)
            left = min(left, max(time_limit - (now - started), 0)) if time_limit else left
            cheapest, best = min(members, key=lambda one: one.costs), min(members, key=lambda one: one.error_test)
            unit = {"network_ns": "ns", "flash_bytes": "bytes"}.get(run.info.objectives[0], run.info.objectives[0])
            ends = " to ".join(f"{one.error_test:.1%} at {one.costs[0]:.0f}" for one in (cheapest, best))
            eta = f", {left:.0f} s left" if len(beats) > 1 else ""
            if len(beats) > 1 or generation >= generations:
                show(
                    f"generation {generation}/{generations}: front of {len(members)}, {ends} {unit}{eta}",
                    generation / max(generations, 1),
                )

        yield watch


@contextmanager
def resumable(restart: bool = False) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        remark(f"Stopped. The same command{' without --restart' if restart else ''} resumes from the last checkpoint.")
        sys.exit(130)
