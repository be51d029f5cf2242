"""One self-contained HTML page for a run or a study."""

import base64
import dataclasses
import shlex
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
from matplotlib.figure import Figure

from sparsight.optimizer.reports import plots
from sparsight.optimizer.reports.figures import rendered
from sparsight.optimizer.reports.tables import cost_note, readable_rows
from sparsight.optimizer.study.indicators import INDICATORS, ReferenceSet
from sparsight.optimizer.study.trials import ERRORS, Outcome, objective_points
from sparsight.runtime.models.archive import Member, Run
from sparsight.runtime.windows.cascade import DetectorModel
from sparsight.runtime.windows.network import Network

FIELDS_IN_A_ROW, MAX_FIELDS = 16, 256


@dataclasses.dataclass
class _Section:
    title: str
    note: str
    figures: dict[str, str]
    members: list[dict[str, Any]]
    tables: dict[str, list[dict[str, str]]] = dataclasses.field(default_factory=dict)


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _figures(figures: dict[str, Figure | None]) -> dict[str, str]:
    return {caption: _data_url("svg+xml", rendered(figure, "svg")) for caption, figure in figures.items() if figure}


def _receptive_fields(network: Network, shape: tuple[int, int]) -> str:
    """A tile for each unit that reads features: orange weights are positive, blue negative, and grey is no
    connection."""
    reads = network.matrix(np.ones(len(network.sources), bool))[:, : network.inputs]
    units = np.flatnonzero(reads.any(axis=1))[:MAX_FIELDS]
    weights = network.matrix(network.edge_weights)[units, : network.inputs]
    strength = np.sqrt(np.abs(weights) / np.abs(weights).max(axis=1, keepdims=True, initial=1e-9))[..., None]
    colours = 235 + strength * (np.where(weights[..., None] > 0, (12, 89, 232), (190, 110, 11)) - 235)
    tiles = np.where(reads[units, :, None], colours, 60).reshape(-1, *shape, 3)
    tiles = np.pad(tiles, ((0, -len(units) % FIELDS_IN_A_ROW), (0, 1), (0, 1), (0, 0)), constant_values=255)
    sheet = np.vstack([np.hstack(list(row)) for row in tiles.reshape(-1, FIELDS_IN_A_ROW, *tiles.shape[1:])])
    return _data_url("png", cv2.imencode(".png", sheet.astype(np.uint8))[1].tobytes())


def _members(chosen: Sequence[tuple[Path, Run, Member]], origins: bool = False) -> list[dict[str, Any]]:
    entries = []
    for (folder, run, member), row in zip(chosen, readable_rows([member for _, _, member in chosen]), strict=True):
        model = run.model(member)
        if isinstance(model, DetectorModel):
            shown = [
                (model.networks[stage.network], (20, 20) if stage.equalised else model.card.geometry.shape)
                for stage in model.card.stages[:2]
            ]
        else:
            shown = [(model.network, model.card.features.shape)]
        entries.append(
            {
                "cells": ({"trial": "/".join(folder.parts[-2:])} if origins else {}) | row,
                "fields": [_receptive_fields(*pair) for pair in shown],
                "command": shlex.join(
                    ["sparsight", "select", str(folder), "--id", str(member.id), "-o", "model.sparsight"]
                ),
            }
        )
    return entries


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


def run_report(run: Run, folder: Path) -> str:
    figures: dict[str, Figure | None] = {"The front": plots.front_figure(run)}
    if run.info.kind == "search":
        figures |= _search_figures({"this run": [run]}, run)
    classes = f"Classes: {', '.join(run.info.card.labels)}. " if run.info.card else ""
    note = f"{classes}{cost_note(run)} D_test has {run.info.samples[2]} samples and D_ext {run.info.samples[3]}."
    return _page(
        f"Run {folder.name}",
        [_Section("", note, _figures(figures), _members([(folder, run, member) for member in run.front]))],
    )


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


def study_report(outcomes: Sequence[Outcome], title: str) -> str:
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
        members = _members([by_point[point] for point in sorted(map(tuple, best.tolist()))], origins=True)
        tables = {"Median indicators; smaller is better": indicator_rows(outcome)}
        sections.append(
            _Section(outcome.name, note, _figures(_search_figures(outcome.runs, outcome.reference)), members, tables)
        )
    return _page(f"Study {title}", sections)
