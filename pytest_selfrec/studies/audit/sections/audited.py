"""One setting of an audit, with the lookups and wording that its sections share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import pandas as pd

from pytest_selfrec.analysis.labels import aside, listing, shared_words, without_phrases
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.report.blocks import (
    Block,
    Dots,
    Evidence,
    Filters,
    Section,
    Table,
    leads_of,
    together,
    with_leads,
    with_marks,
)
from pytest_selfrec.report.findings import (
    ADD_LENGTHS,
    NO_LENGTHS,
    Finding,
    Matters,
    Row,
    rounded_up,
)
from pytest_selfrec.report.plots import dot_plots
from pytest_selfrec.stats.frames import records
from pytest_selfrec.studies.audit import blanks, marks
from pytest_selfrec.studies.audit.arrays import Setting
from pytest_selfrec.studies.audit.fairness import Bias
from pytest_selfrec.studies.audit.fits import Fits
from pytest_selfrec.studies.audit.roster import Roster
from pytest_selfrec.studies.audit.table import TRUTH
from pytest_selfrec.studies.audit.truth import Truth, has_labels

_NAMED = 6
_COLUMNS = {
    "detectable": "the smallest bias that this panel would find four times in five",
    "lengths_known": "whether a taste for length could be allowed for",
    "widened_for_losses": "whether the interval allows for any answer on the lost verdicts",
    "against_siblings": "whether it is measured only against judges with the same own texts",
    "stranger": "the author whose texts the judge is pretended to have written",
    "placebo": "whether the row is such a pretence",
    "alarm": "whether the interval excludes zero",
}


class Audited:
    """A setting's verdicts, its panel and its figures."""

    def __init__(self, evidence: Evidence, fits: Fits) -> None:
        setting = fits.setting
        self.evidence, self.setting = evidence, setting
        self.fairness, self._harm = fits.fairness, fits.harm
        self.judges = setting.judges[: setting.panel]
        self.metric = "win_rate" if setting.paired else "score"
        self.unit = "win rate" if setting.paired else "mean score"
        self.items = "pairs" if setting.paired else "texts"
        shared = shared_words(evidence.words[n] for n in evidence.settings.index).split(", ")
        self.words = evidence.words[setting.number]
        apart = without_phrases(self.words, shared)
        self.words, self.where = apart or self.words, aside(apart)
        """What a sentence adds to tell this setting from the others."""
        truths = setting.judges[setting.panel :]
        is_named = len(truths) == 1 and truths[0].casefold() != TRUTH
        self.labels = f"the labels of {truths[0]}" if is_named else "the labels"
        """Whether they are people's or an answer key's, a table does not say."""
        figures = evidence.figures[evidence.figures["setting"] == setting.number]
        figures = figures.astype({"evaluator": str, "generator": str})
        self._figures = with_marks(figures, marks.BY_METRIC)

    @cached_property
    def truth(self) -> Truth | None:
        return Truth(self.setting) if has_labels(self.setting) else None

    @cached_property
    def roster(self) -> Roster:
        return Roster(self.setting)

    @cached_property
    def harmful_biases(self) -> dict[str, Bias]:
        """The test behind each judge's ``harmful_excess``."""
        return {self.judges[judge]: bias for judge, bias in self._harm.biases().items()}

    def marked(self) -> Section:
        """A section that shows nothing, and gives the setting's verdicts their marks and labels."""
        labels = [marks.labels(self.truth)] if self.truth else []
        return Section(marks=marks.marks(self.setting, self.truth), labels=labels)

    def with_blanks(self) -> Audited:
        """The same setting with its blank answers, which count wherever authors are compared."""
        rows = self.evidence.rows[self.evidence.rows["setting"] == self.setting.number]
        if not blanks.by_rule(rows).any():
            return self
        return Audited(self.evidence, Fits(Setting(blanks.scored(rows))))

    def scale(self, judge: str) -> str:
        """A sentence on a judge's scale, or else on the range of its scores. Pairs need none."""
        if self.setting.paired:
            return ""
        rows = self.setting.rows[self.setting.rows["evaluator"] == judge]
        if rows["y_high"].notna().any():
            return f"Its scale runs from {rows['y_low'].min():g} to {rows['y_high'].max():g}."
        lowest, highest = round(rows["y"].min(), 1), round(rows["y"].max(), 1)
        return f"Its scores run from {lowest:g} to {highest:g}."

    def figures(self, *metrics: str) -> pd.DataFrame:
        """The panel's rows of the summary, ready for a ``Telling``."""
        return self._of_panel[self._of_panel["metric"].isin(metrics)]

    @cached_property
    def _of_panel(self) -> pd.DataFrame:
        rows = self._figures[self._figures["evaluator"].isin(self.judges)]
        return rows.assign(
            name=rows["evaluator"], group=rows["setting"], series=self.words, where=self.where
        )

    def figure(self, metric: str, judge: str, author: str = ALL) -> Row | None:
        """One row of the summary, if it has a value."""
        return self._known.get((metric, judge, author))

    @cached_property
    def _known(self) -> dict[tuple[str, str, str], Row]:
        rows = records(self._figures.dropna(subset="value"))
        return {(row["metric"], row["evaluator"], row["generator"]): row for row in rows}

    def share_of_scale(self, row: Row) -> float:
        """The size of a figure that is in its judge's units, as a share of that judge's scale."""
        return float(abs(row["value"]) / self.setting.span[self.judges.index(row["evaluator"])])

    def verdicts(self, judges: Iterable[str] = (), *kinds: str) -> Filters:
        """The filters for these judges' verdicts here, or for all judges', with these marks."""
        names = list(judges) or list(self.judges)
        return {"setting": [self.setting.number], "evaluator": names, "mark": list(kinds)}

    def labels_given(self) -> Filters:
        return {"setting": [self.setting.number], "role": ["truth"]}

    def title(self, what: str) -> str:
        return f"{what}{self.where}"

    def colours(self) -> tuple[float, float, float]:
        """A matrix's scale. Scores have no neutral value, so theirs starts at the lowest mean."""
        if self.setting.paired:
            return 0, 0.5, 1
        means = self.figures("score")["value"]
        return means.min(), means.min(), max(means.max(), means.min() + 0.01)


def audit_of(audits: Iterable[Audited], row: Row) -> Audited:
    return next(audit for audit in audits if audit.setting.number == row["setting"])


def gathered(audits: Iterable[Audited], *metrics: str) -> pd.DataFrame:
    """Some metrics' rows in every setting."""
    return pd.concat([audit.figures(*metrics) for audit in audits], ignore_index=True)


def table(audits: Sequence[Audited], name: str, title: str, rows: pd.DataFrame) -> list[Block]:
    """A table of some rows, if there are any, without the columns that serve the sentences."""
    if not len(rows):
        return []
    frame = audits[0].evidence.named(rows, "name", "group", "series", "where")
    if "generator" in frame and (frame["generator"] == ALL).all():
        frame = frame.drop(columns="generator")
    leads = []
    if "leads" in rows:
        leads = rows["leads"].tolist()
    elif "mark" in rows:  # They are the summary's.
        leads = leads_of(rows)
    return [Table(name=name, title=title, frame=frame, columns=_COLUMNS, leads=leads)]


def behind(rows: pd.DataFrame) -> Filters | None:
    """The verdicts behind a sentence on several of the summary's figures."""
    return together(leads_of(rows))


def by_their_judges(rows: pd.DataFrame) -> Filters | None:
    """All the verdicts of some figures' judges, for a sentence on why those figures are blank."""
    return behind(rows[["setting", "evaluator"]])


def against_zero(audits: Sequence[Audited], metric: str, title: str, axis: str) -> list[Block]:
    """Dot plots of a metric that is in win rate or in score, which never share an axis."""
    plots: list[Block] = []
    for unit in dict.fromkeys(audit.unit for audit in audits):
        points = with_leads(gathered((it for it in audits if it.unit == unit), metric))
        dots = Dots(points=points, axis=f"{unit} {axis}", reference=0, reference_name="no effect")
        plots += dot_plots(metric, title, dots)
    return plots


def bounded(rows: pd.DataFrame) -> str:
    """``a (at most 0.15) and b (at most 0.07)``, with the loosest bounds first."""
    found = records(rows.sort_values("high", ascending=False))
    named = listing((f"{it['name']} (at most {rounded_up(it['high'])})" for it in found), _NAMED)
    return f"{named}, whose bounds are lower" if len(found) > _NAMED else named


def largest(figures: Sequence[str]) -> str:
    """The first few of some judges' figures, which come largest first, and a count of the rest."""
    shown = list(figures)
    if (rest := len(shown) - _NAMED) > 1:
        shown[_NAMED:] = [f"no more for {rest:,} other judges"]
    return listing(shown, len(shown))


def doubts(row: Row, among: int = 1) -> Iterator[str]:
    """What else could explain a bias. The row is ``assessed``, as one ``among`` so many."""
    if row["lead"] > 0 and not row["lengths_known"]:
        yield NO_LENGTHS
    if row["lead"] > 0 and not row["clear"]:
        yield f"Among {among:,} such figures, this one may be luck."
    if row["widened_for_losses"]:
        yield "Verdicts were lost, perhaps not at random, and this allows for any answer on those."


def remedy(row: Row) -> str:
    """What would settle the ``doubts`` about a bias, if anything."""
    return ADD_LENGTHS if row["lead"] > 0 and not row["lengths_known"] else ""


def background(
    text: str, matters: Matters, weight: float = 1, verdicts: Filters | None = None
) -> Finding:
    """A finding that matters in an audit, but not beside other studies' results."""
    return Finding(text=text, matters=matters, weight=weight, verdicts=verdicts, is_background=True)


def signed(value: float) -> str:
    return f"{round(value, 2) + 0:+.2f}"
