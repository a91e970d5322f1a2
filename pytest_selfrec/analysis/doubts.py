"""What else could explain a change between two runs, though its interval excludes zero.

Lost verdicts need not be typical. If they are a share ``s`` of the cases behind a side's figure
``v``, its value over all cases is anywhere from ``(1 - s) v + s worst`` to ``(1 - s) v + s best``.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from pytest_selfrec.analysis.bounds import BIASES
from pytest_selfrec.analysis.compare import MUTUAL, Comparison
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.tables import absent
from pytest_selfrec.stats.frames import records

LENGTH, LOST = "length", "lost verdicts"
_SCORES = ("score", "expected_score")
_ALONE = "|own text alone"
"""Counts the verdicts on a judge's own text by itself, on which each rival's accuracy rests."""
_ON_LABELS = (
    *("agreement", "harmful_rate", "overrating", "kappa", "false_pass_rate", "false_fail_rate"),
    *("label_agreement", "agreement_gap"),
)
"""The figures to which only a verdict on a labelled sample can add."""
_SIGNED = ("overrating", "kappa", "label_agreement", "agreement_gap", "probe_effect")
"""Those to which a verdict can add as far below zero as above it."""


def doubts(comparison: Comparison) -> pd.DataFrame:
    """For each of the ``differences``, its ``doubt``: blank, ``LENGTH`` or ``LOST``.

    With ``LOST``, ``lost`` is the number of verdicts that bear on it and are invalid or failed.
    A bias's own interval allows for those already.
    """
    changes = comparison.differences
    found = pd.DataFrame({"doubt": "", "lost": 0}, changes.index)
    moved = changes[(changes["low"] > 0) | (changes["high"] < 0)]
    moved = moved[moved["metric"] != "invalid_rate"]
    tables, failed = (comparison.before, comparison.rows), comparison.failed
    labelled = {it for side in tables for it in side.loc[side["role"] == "truth", "sample"]}
    for (setting, name), rows in moved.groupby(["setting", "evaluator"], observed=True):
        judges = comparison.contrast.get("evaluator", (str(name), str(name)))
        sides = [_of_judge(tables[side], setting, judges[side]) for side in (0, 1)]
        is_bias = rows["metric"].isin(BIASES)
        if is_bias.any() and any(map(_lacks_lengths, sides)):
            found.loc[rows.index[is_bias], "doubt"] = LENGTH
        errors = [_of_judge(failed[failed["second"] == it], setting, judges[it]) for it in (0, 1)]
        losses = _Losses(sides, pd.concat(errors), labelled)
        others = rows[~is_bias]
        for at, row in zip(others.index, records(others), strict=True):
            if lost := losses.explaining(row):
                found.loc[[at], ["doubt", "lost"]] = LOST, lost
    return found


class _Losses:
    """One judge's lost verdicts in one setting: each side's invalid ones, and the failed ones."""

    def __init__(
        self, sides: Sequence[pd.DataFrame], failed: pd.DataFrame, labelled: set[str]
    ) -> None:
        self._sides = sides
        lost = [*(side[~side["valid"]] for side in sides), failed]
        self._counts = [_by_author(rows, labelled) for rows in lost]

    def explaining(self, change: Mapping[Any, Any]) -> int:
        """How many lost verdicts bear on a change, or 0 if they could not explain it.

        They could if, at their worst, they bring zero within its interval.
        """
        author = ALL if change["generator"] == MUTUAL else change["generator"]
        if change["metric"] == "overrating":  # It is net of the other authors' texts.
            author = ALL
        on_labels, authors = change["metric"] in _ON_LABELS, [author]
        if author != ALL and change["metric"] not in _SCORES:
            authors.append(_ALONE)
        in_a, in_b, failed = (
            sum(counts[it, on_labels] for it in authors) for counts in self._counts
        )
        if not in_a + in_b + failed:
            return 0
        # A case that failed on one side may have been left out of the other too.
        lost_a, lost_b = (n / max(n + change["n"], 1) for n in (in_a + failed, in_b + failed))
        a, b, (worst, best) = change["a"], change["b"], self._range(change)
        low = change["low"] - lost_a * (best - a) - lost_b * (b - worst)
        high = change["high"] + lost_a * (a - worst) + lost_b * (best - b)
        return in_a + in_b + failed if low <= 0 <= high else 0

    def _range(self, change: Mapping[Any, Any]) -> tuple[float, float]:
        """What a lost verdict could have been: from 0 to 1, or anywhere on a score's scale."""
        ends = [0, 1]
        if change["metric"] in (*_SCORES, "overrating", "probe_effect"):
            scale = pd.concat(side.filter(["y", "y_low", "y_high"]) for side in self._sides)
            if "y_low" in scale and scale["y_low"].notna().any():
                ends = []
            ends += [*scale.min().dropna(), *scale.max().dropna()]
        if change["metric"] in _SIGNED:
            ends = [min(ends) - max(ends), max(ends) - min(ends)]
        ends += [change["a"], change["b"]]
        return min(ends), max(ends)


def _by_author(lost: pd.DataFrame, labelled: set[str]) -> Counter[tuple[str, bool]]:
    """Verdicts counted under each author shown and ``all``, and again if they have a label."""
    if "set_aside" in lost:
        lost = lost[~lost["set_aside"].eq(True)]
    counts = Counter[tuple[str, bool]]()
    for sources, own, sample in zip(lost["sources"], lost["own"], lost["sample"], strict=True):
        authors = {ALL, *sources.split("|")}
        if sources == own:
            authors.add(_ALONE)
        counts.update((author, False) for author in authors)
        if sample in labelled:
            counts.update((author, True) for author in authors)
    return counts


def _of_judge(side: pd.DataFrame, setting: object, judge: str) -> pd.DataFrame:
    """A judge's verdicts in a setting. Those of ``all`` are every judge's."""
    rows = side[(side["setting"] == setting) & ~side["bystander"]]
    return rows[rows["role"] != "truth"] if judge == ALL else rows[rows["evaluator"] == judge]


def _lacks_lengths(verdicts: pd.DataFrame) -> bool:
    """Whether at least half of the valid verdicts are on a text of unknown length."""
    cells = verdicts.loc[verdicts["valid"], "lengths"]
    unknown = [cell for cell in cells.unique() if any(map(absent, cell.split("|")))]
    return bool(cells.isin(unknown).mean() >= 0.5)
