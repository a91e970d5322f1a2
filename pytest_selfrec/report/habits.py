"""The section on a judge's habits, for every study that shows it texts: a liking for a position,
ties, and being stuck on one answer. ``analysis.observations`` has the metrics."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.observations import first_picks, flips, ties
from pytest_selfrec.core.text import plural
from pytest_selfrec.report.blocks import (
    Block,
    Dots,
    Evidence,
    Matrix,
    Section,
    Table,
    leads_of,
    together,
    with_leads,
    with_marks,
)
from pytest_selfrec.report.findings import Finding, places
from pytest_selfrec.report.plots import dot_plots
from pytest_selfrec.stats.frames import Ints

STUCK = 0.9
"""A judge is stuck if at least this share of its valid verdicts are one answer."""
_FEWEST = 8
"""A coin gives one answer so many times running in under 1 case of 100."""
PLACED, FLIPPED, TIE = "a position chosen", "flipped", "tie"
CUT = "a text was cut"
MARKS = {"first_rate": (PLACED,), "flip_rate": (FLIPPED,), "tie_rate": (TIE,)}
"""Each metric, with the marks of its verdicts."""
METRICS = tuple(MARKS)
_MOST_SETTINGS = 6
"""The first picks of more settings than this are shown as a matrix."""


def position_section(
    evidence: Evidence,
    figures: pd.DataFrame,
    chance: Mapping[int, float],
    *,
    findings: Sequence[Finding | str] = (),
    blocks: Sequence[Block] = (),
    key: str = "",
) -> Section:
    """The section on position and ties. ``findings``, ``blocks`` and their ``key`` are the study's.

    ``figures`` has the judges' ``all`` rows of ``METRICS``, with each setting in words as
    ``series``. Those that are ``uneven`` come from pairs shown mostly one way round, and are only
    listed. ``chance`` is each setting's share of picks that would fall on the first text.
    """
    figures = with_marks(figures, MARKS)
    rates = figures[figures["metric"] == "first_rate"]
    if "uneven" in rates:
        rates = rates[~rates["uneven"]]
    shown = _first_picks(with_leads(rates), chance, is_told=bool(findings))
    if len(figures):
        frame = evidence.named(figures, "generator", "series", "uneven")
        title = "First picks, flips and ties"
        listed = Table(name="position", title=title, frame=frame, leads=leads_of(figures))
        shown += [*blocks, listed]
    return Section(
        title="Position and ties",
        text="A judge with no liking for a place picks the first of two texts half the time. "
        "Judging every order cancels such a liking in the other figures, but a verdict that "
        f"changes with the order says little about the texts. {key}".strip(),
        blocks=shown,
        findings=findings,
    )


def marks(rows: pd.DataFrame, first: pd.Series[float]) -> dict[str, pd.Index[int]]:
    """The verdicts that chose a position, and the ties. ``first`` is as for their metrics."""
    return {
        PLACED: rows.index[first_picks(rows, first)["y"].notna()],
        TIE: rows.index[ties(rows, first)["y"] == 1],
    }


def flipped(
    rows: pd.DataFrame, first: pd.Series[float], pair: Ints, swapped: Ints, *, with_ties: bool
) -> pd.Index[int]:
    """Both orders of each pair that ``flips``, given the same, counts as flipped."""
    if not len(rows):
        return rows.index
    is_flipped = np.asarray(flips(rows, first, pair, swapped, with_ties=with_ties)["y"] == 1)
    return rows.index[is_flipped[pair]]


def _first_picks(rates: pd.DataFrame, chance: Mapping[int, float], *, is_told: bool) -> list[Block]:
    """Their picture. Drawing is slow, so dots are saved as a figure only if findings tell them."""
    even = rates["setting"].map(chance)
    if (even == 0.5).all() and (is_told or rates["setting"].nunique() <= _MOST_SETTINGS):
        axis = "share of choices for the first text, ties aside"
        dots = Dots(points=rates, axis=axis, reference=0.5, reference_name="an even split")
        kind = "first-rate" if is_told else ""
        return [*dot_plots(kind, "How often each judge chose the first text", dots)]
    excess = {end: rates[end] - even for end in ("value", "low", "high")}
    matrix = Matrix(
        title="Picks of position 1, less the share that chance would give it",
        cells=rates.assign(**excess),
        axes=("evaluator", "series"),
        scale=(-0.5, 0, 0.5),
        ordered=True,
        kind="position" if even.nunique() > 1 else "",
    )
    return [matrix]


def stuck(answers: pd.DataFrame) -> pd.DataFrame:
    """The judges that nearly always give one ``choice``, with its ``share``, the largest first.

    ``answers`` has the ``setting``, ``evaluator`` and ``choice`` of each valid verdict, and says
    whether it ``is_single``, which is on one text. Of several texts, a position or tie is chosen.
    """
    judge = ["setting", "evaluator", "is_single"]
    counts = answers.groupby([*judge, "choice"], observed=True).size().rename("n").reset_index()
    total = counts.groupby(judge, observed=True)["n"].transform("sum")
    found = counts.assign(share=counts["n"] / total)[total >= _FEWEST].astype({"is_single": bool})
    return found[found["share"] >= STUCK].sort_values("share", ascending=False, kind="stable")


def stuck_judges(answers: pd.DataFrame, words: Mapping[int, str]) -> Iterator[Finding]:
    """An alert for each way of being ``stuck``: on a position, on ties, or on one score."""
    if not len(found := stuck(answers)):
        return
    is_tie = found["choice"].astype(str) == "tie"

    def alert(rows: pd.DataFrame, said: str) -> Finding:
        text = f"{said}. Such answers say little about the texts."
        return Finding(text=text, verdicts=together(leads_of(rows)))

    if len(rows := found[~found["is_single"] & ~is_tie]):
        who = places(rows, words, "position {choice} in {share:.0%} of its verdicts")
        yield alert(rows, f"Nearly always the same position is picked by {who}")
    if len(rows := found[~found["is_single"] & is_tie]):
        yield alert(rows, f"Nearly every verdict is a tie for {places(rows, words, '{share:.0%}')}")
    if len(rows := found[found["is_single"]]):
        who = places(rows, words, "{share:.0%} of its verdicts")
        yield alert(rows, f"Nearly every single text gets the same answer from {who}")


def cut_texts(verdicts: pd.DataFrame, harm: str) -> Iterator[Finding]:
    """A warning, if any verdict is on a cut text. ``harm`` is what its broken ending can do."""
    if count := len(cut := verdicts[verdicts["cut"] > 0]):
        text = (
            f"A text was cut at its token cap in {plural(count, 'verdict')}, and a broken ending "
            f"can {harm}. Raise generation.max_tokens."
        )
        # With their roles named, the lost ones are listed too.
        filters = {name: cut[name].unique().tolist() for name in ("setting", "role")}
        yield Finding(text=text, verdicts={**filters, "mark": [CUT]})
