"""One self-contained HTML page for a run or a study."""

import base64
import dataclasses
import os
import re
import shlex
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from sparsight.optimizer.reports import plots
from sparsight.optimizer.reports.figures import rendered
from sparsight.optimizer.reports.tables import cost_note, error_note, minor_columns, readable_rows
from sparsight.optimizer.reports.wiring import wiring_pictures
from sparsight.optimizer.study.indicators import INDICATORS, ReferenceSet
from sparsight.optimizer.study.trials import ERRORS, Outcome, objective_points
from sparsight.runtime.models.archive import Member, Run
from sparsight.runtime.models.choosing import knee
from sparsight.runtime.models.loading import MODEL_SUFFIX

WIDE_INCHES = 8  # a wider figure scrolls on a phone, where it would shrink past reading


@dataclasses.dataclass
class _Section:
    title: str
    note: str
    figures: dict[str, dict[str, Any]]
    members: list[dict[str, Any]]
    minor: set[str]  # the columns that a phone shows only among a member's details
    tables: dict[str, list[dict[str, str]]] = dataclasses.field(default_factory=dict)


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _figures(figures: dict[str, Figure | None]) -> dict[str, dict[str, Any]]:
    return {
        caption: {"url": _data_url("svg+xml", rendered(figure, "svg")), "wide": figure.get_figwidth() > WIDE_INCHES}
        for caption, figure in figures.items()
        if figure
    }


def _select_command(folder: Path, member: Member, home: Path) -> str:
    """It works from `home`, and writes a name that no other member has."""
    path = os.path.relpath(folder.resolve(), home.resolve())
    words = re.findall(r"\w+", path if path != "." else folder.resolve().stem)
    name = "-".join([*words, str(member.id)]) + MODEL_SUFFIX
    return shlex.join(["sparsight", "select", re.sub("^-", "./-", path), "--id", str(member.id), "-o", name])


def _members(chosen: Sequence[tuple[Path, Run, Member]], home: Path, marked: Member | None) -> list[dict[str, Any]]:
    """Of one run, whose knee is `marked`, or of a study's trials."""
    rows = readable_rows(chosen[0][1], [member for _, _, member in chosen])
    return [
        {
            "cells": ({} if marked else {"trial": "/".join(folder.parts[-2:])}) | row,
            "knee": member is marked,
            "pictures": {text: _data_url("png", png) for text, png in wiring_pictures(run.model(member)).items()},
            "command": _select_command(folder, member, home),
        }
        for (folder, run, member), row in zip(chosen, rows, strict=True)
    ]


def _page(title: str, sections: list[_Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sparsight.optimizer.reports"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("report.html.jinja").render(title=title, sections=sections)


def _search_figures(trials: plots.Trials, reference: Run) -> dict[str, Figure | None]:
    return {
        "Fronts, relative to the reference network": plots.relative_fronts_figure(trials, reference),
        "Hypervolume over time": plots.hypervolume_figure(trials),
        "Operator probabilities": plots.operators_figure(trials),
    }


def run_report(run: Run, folder: Path, home: Path) -> str:
    """Of the run in `folder`, for a file in `home`."""
    figures = {"The front": plots.front_figure(run), **_search_figures({"this run": [run]}, run)}
    note = (
        f"Classes: {', '.join(run.models[0].classes)}. {cost_note(run)} {error_note(run)} "
        "The knee is what select picks when it is given no budget."
    )
    front = run.front
    members = _members([(folder, run, member) for member in front], home, knee(run, front))
    return _page(f"Run {folder.resolve().name}", [_Section("", note, _figures(figures), members, minor_columns(run))])


def indicator_rows(outcome: Outcome) -> list[dict[str, str]]:
    """Medians over the trials, and the rank-sum tests. Smaller indicators are better."""
    rows = []
    for error, name in ERRORS.items():
        comparison = outcome.comparison(error)
        for indicator in INDICATORS:
            medians = {
                method: f"{statistics.median(values):.4f}" for method, values in comparison.values[indicator].items()
            }
            tests = [
                f"{test.better} ahead of {test.worse}, p = {test.p:.2g}"
                for test in comparison.tests
                if test.indicator == indicator
            ]
            rows.append({"errors on": name, "indicator": indicator, **medians, "rank-sum test": "; ".join(tests)})
    return rows


def study_report(outcomes: Sequence[Outcome], title: str, home: Path) -> str:
    sections = []
    for outcome in outcomes:
        everyone = [
            (outcome.folders[method][trial], run, member)
            for method, runs in outcome.runs.items()
            for trial, run in enumerate(runs)
            for member in run.front
        ]
        best = ReferenceSet.of(
            [objective_points(run, "error_test") for runs in outcome.runs.values() for run in runs]
        ).points
        by_point = {(*run.costs(member), member.error_test): (folder, run, member) for folder, run, member in everyone}
        reference = outcome.reference_member
        note = (
            f"{cost_note(outcome.reference)} The reference has {reference.connections} "
            f"connections and {reference.hidden} hidden units; "
        )
        note += (
            f"its error is {reference.error_test:.2%} on D_test and {reference.error_ext:.2%} "
            "on D_ext. The members below are the best of all trials."
        )
        members = _members([by_point[point] for point in sorted(map(tuple, best.tolist()))], home, None)
        tables = {"Median indicators; smaller is better": indicator_rows(outcome)}
        sections.append(
            _Section(
                outcome.name,
                note,
                _figures(_search_figures(outcome.runs, outcome.reference)),
                members,
                minor_columns(outcome.reference),
                tables,
            )
        )
    return _page(f"Study {title}", sections)
