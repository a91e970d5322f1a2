"""The figures behind each trial: a candidate set against its judge, on the same samples."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.changes import between_judges
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.report.findings import Row, assessed
from pytest_selfrec.stats.choosing import rank_scores
from pytest_selfrec.stats.estimates import (
    Fitted,
    Measure,
    Part,
    mean,
)
from pytest_selfrec.stats.frames import records
from pytest_selfrec.studies.audit.arrays import each_setting
from pytest_selfrec.studies.audit.candidates import Ballots, Candidate
from pytest_selfrec.studies.audit.edits import FALLING, RISING
from pytest_selfrec.studies.audit.errors import FALSE_RATES, Errors, false_rates
from pytest_selfrec.studies.audit.faults import Fault, FaultKind
from pytest_selfrec.studies.audit.fits import Fits
from pytest_selfrec.studies.audit.fixes.trials import (
    SAME_SCORE,
    Result,
    Trial,
    Tried,
    beyond_luck,
    result_of,
    target_of,
)
from pytest_selfrec.studies.audit.metrics import plain_measures
from pytest_selfrec.studies.audit.probe_effects import moves, probe_measures
from pytest_selfrec.studies.audit.table import unprobed
from pytest_selfrec.studies.audit.truth import Truth

if TYPE_CHECKING:
    from pytest_selfrec.studies.audit.sections.audited import Audited

_HABITS = ("first_rate", "flip_rate", "tie_rate", "invalid_rate", "probe_effect")
_SHARES = ("first_rate", "flip_rate", "tie_rate", "invalid_rate", *FALSE_RATES, SAME_SCORE)
_FITS = {
    FaultKind.SELF_BIAS: Fits.biases,
    FaultKind.FAMILY_BIAS: Fits.biases,
    FaultKind.HARMFUL_PICKS: Fits.harmful_excess,
    FaultKind.OVERRATING: Fits.errors,
    FaultKind.LENGTH: Fits.lengths,
}
_PLACE = ("dataset", "format", "criterion")


class Review:
    """One judge, its faults, and the candidates that name it under ``fix_of``."""

    def __init__(
        self,
        judge: str,
        rows: pd.DataFrame,
        audits: Sequence[Audited],
        faults: Sequence[Fault],
        undecided: Mapping[str, Sequence[str]],
    ) -> None:
        """``rows`` are one suite's, with its probes. The last two are about every judge."""
        self._undecided = undecided
        self.judge, self._rows, self._all_faults = judge, rows, faults
        self.audits = [it for it in audits if judge in it.judges]
        self.faults = [it for it in faults if it.judge == judge]
        self.candidates = sorted(map(str, rows.loc[rows["fix_of"] == judge, "evaluator"].unique()))

    @cached_property
    def trials(self) -> list[Trial]:
        """The candidates' trials, the best first. Those that are ruled out come last."""
        if not self.faults:
            return []
        changes = self._changes()
        trials = [self._trial(it, changes[changes["evaluator"] == it]) for it in self.candidates]
        return sorted(trials, key=lambda it: (bool(it.objection), it.standing()))

    @property
    def best(self) -> Trial | None:
        return next((it for it in self.trials if not it.objection), None)

    def price(self, name: str) -> tuple[float, float]:
        """The requests and the dollars that a judge's verdict takes. NaN is unknown."""
        known = [(it.roster, it.judges.index(name)) for it in self.audits if name in it.judges]
        prices = [(roster.requests[at], roster.cost[at]) for roster, at in known]
        requests, cost = np.mean(prices or [(math.nan, math.nan)], axis=0)
        return float(requests), float(cost)

    @cached_property
    def _settings(self) -> dict[int, Row]:
        return {it["setting"]: it for it in records(self._rows.drop_duplicates("setting"))}

    def probe(self, setting: int) -> str:
        return str(self._settings[setting]["probe"])

    def audit_of(self, setting: int) -> Audited:
        """A setting's audit. For a probe's, that of the setting whose texts were edited."""
        ours = self._settings[setting]
        return next(
            it
            for it in self.audits
            if all(self._settings[it.setting.number][name] == ours[name] for name in _PLACE)
        )

    def stretch(self, name: str, setting: int) -> float:
        """What one of a candidate's points is in the judge's, where their scales differ."""
        audit = self.audit_of(setting)
        ours, theirs = audit.judges.index(self.judge), audit.judges.index(name)
        if audit.roster.on_one_scale([ours, theirs]):
            return 1
        return float(audit.setting.span[ours] / audit.setting.span[theirs])

    def _changes(self) -> pd.DataFrame:
        """Each candidate's figures less the judge's, ``assessed``: the faults', then the others."""
        parts = list(self._parts(self._in_its_place()))
        found = between_judges(parts, self.judge, self.candidates)
        found = found.reset_index(drop=True).astype({"evaluator": str, "generator": str})
        found["is_target"] = False
        for fault in self.faults:
            setting, author, metric, *_ = target_of(fault)
            at = (found["setting"] == setting) & (found["generator"] == author)
            if fault.kind == FaultKind.LENGTH:  # The labels' part in it is the same for both.
                at &= found["metric"] == "length_effect"
                found.loc[at, "b"] = fault.figure["value"] + found.loc[at, "value"]
                found.loc[at, ["a", "metric"]] = fault.figure["value"], metric
            found.loc[at & (found["metric"] == metric), "is_target"] = True
        is_habit = found["metric"].isin([*_HABITS, *FALSE_RATES, "agreement"]) & (
            found["generator"] == ALL
        )
        is_share = found["metric"].isin(_SHARES)
        found.loc[is_share, ["low", "high"]] = found.loc[is_share, ["low", "high"]].clip(-1, 1)
        targets = assessed(found[found["is_target"]], 0)
        others = assessed(found[is_habit & ~found["is_target"]], 0)
        agreements = others[others["metric"] == "agreement"]
        sure = [beyond_luck(it) for it in (targets, agreements)]
        return pd.concat([targets, others]).assign(sure=pd.concat(sure)).fillna({"sure": False})

    def _in_its_place(self) -> pd.DataFrame:
        """The rows with each candidate as a variant of the judge, on the judge's samples and scale.

        So a jury or another model has a bias too: towards the texts that the judge favoured.
        """
        rows = self._rows[self._rows["fix_of"].isin(["", self.judge])]
        [its] = records(rows[rows["evaluator"] == self.judge].head(1))
        seen = rows.loc[rows["evaluator"] == self.judge, ["setting", "sample"]]
        is_seen = pd.MultiIndex.from_frame(rows[list(seen)]).isin(pd.MultiIndex.from_frame(seen))
        rows = rows[is_seen | (rows["fix_of"] == "")].copy()
        cells = {"variant_of": its["variant_of"] or self.judge, "jury_of": its["jury_of"]}
        for column, cell in {**cells, "own": its["own"], "family": its["family"]}.items():
            if cell not in rows[column].cat.categories:
                rows[column] = rows[column].cat.add_categories([cell])
            rows.loc[rows["fix_of"] != "", column] = cell
        for audit in self.audits:
            for name in set(self.candidates).intersection(audit.judges):
                self._rescale(rows, audit, name)
        return rows

    def _rescale(self, rows: pd.DataFrame, audit: Audited, name: str) -> None:
        setting = audit.setting
        ours, theirs = audit.judges.index(self.judge), audit.judges.index(name)
        if audit.roster.on_one_scale([ours, theirs]):
            return
        [its] = records(setting.rows[setting.asked.judge == ours].head(1))
        at = rows["evaluator"] == name
        for column in _PLACE:
            at &= rows[column] == its[column]
        for column in rows.columns.intersection(["y", "y_unedited"]):
            above = rows.loc[at, column] - setting.low[theirs]
            rows.loc[at, column] = setting.low[ours] + above * self.stretch(name, setting.number)
        rows.loc[at, ["y_low", "y_high"]] = its["y_low"], its["y_high"]

    def _parts(self, rows: pd.DataFrame) -> Iterator[Part]:
        """The observations of every habit, and the fits that the judge's faults need."""
        theirs = rows[rows["evaluator"].isin([self.judge, *self.candidates])]
        measures = list(plain_measures(unprobed(theirs)))
        if theirs["probed"].any():
            measures += probe_measures(theirs)
        yield from (it for it in measures if it.metric in _HABITS and len(it.rows))
        for audit in self.audits:
            yield from _against_labels(audit, [self.judge, *self.candidates])
        for setting in each_setting(rows):
            kinds = {it.kind for it in self.faults if it.setting == setting.number}
            fits = Fits(setting)
            for fit in dict.fromkeys(fit for kind, fit in _FITS.items() if kind in kinds):
                parts = (it for it in fit(fits) if isinstance(it, Fitted))
                yield from (it for it in parts if not it.figures["metric"].eq("lean").all())
            if FaultKind.STUCK in kinds and not setting.paired:
                yield _same_scores(setting.rows[setting.rows["valid"]])

    def _trial(self, name: str, changes: pd.DataFrame) -> Trial:
        its_faults = [it for it in self._all_faults if it.judge == name]
        known = {it.identity for it in self.faults}
        serious = {it.identity for it in its_faults if it.is_serious}
        figures = {(it["setting"], it["generator"], it["metric"]): it for it in records(changes)}
        tried = []
        for fault in self.faults:
            target = target_of(fault)
            change = figures.get(target[:3])
            result = result_of(target, change, self._most_lost(name, fault))
            if result == Result.WORKED and fault.identity in serious:
                result = Result.HELPED
            if result in (Result.WORKED, Result.HELPED) and self._lacks_room(name, fault):
                result = Result.UNTESTED
            tried.append(Tried(fault, result, change))
        others = records(changes[~changes["is_target"]])
        requests, cost = self.price(name)
        return Trial(
            name=name,
            tried=tried,
            new_faults=[it for it in its_faults if it.identity not in known],
            undecided=self._undecided.get(name, ()),
            worse=[it for it in others if self._is_worse(it)],
            agreement=[it for it in others if it["metric"] == "agreement"],
            tells_texts_apart=all(_tells_texts_apart(it, name) for it in self.audits),
            requests=requests,
            cost=cost,
        )

    def _lacks_room(self, name: str, fault: Fault) -> bool:
        """Whether a candidate marks unedited texts so high that half of the gain could not show."""
        if fault.kind != FaultKind.PROBE or fault.about not in RISING:
            return False
        rows = self._rows[self._rows["evaluator"] == name]
        moved = moves(rows)
        has_a_top = moved["y_high"].notna() | (moved["span"] == 1)
        moved = moved[has_a_top & (moved["setting"] == target_of(fault).setting)]
        above = (moved["span"] - moved["room"]).mean() * self.stretch(name, fault.setting)
        return bool(above <= fault.figure["value"] / 2)

    def _most_lost(self, name: str, fault: Fault) -> float:
        """How far a candidate's invalid, failed and missing verdicts could move the figure."""
        rows = self._rows[self._rows["setting"] == target_of(fault).setting]
        rows = rows[~rows["filtered"]]
        ours, theirs = (rows[rows["evaluator"] == it] for it in (self.judge, name))
        has_verdict = theirs["replied" if fault.kind == FaultKind.INVALID else "valid"]
        if "y_unedited" in theirs and fault.kind == FaultKind.PROBE:
            has_verdict = has_verdict & theirs["y_unedited"].notna()
        # They may all be on one author's texts.
        shares = has_verdict.groupby(theirs["sources"], observed=True).mean()
        if fault.kind not in _FITS:
            shares = pd.Series([has_verdict.mean()])
        kept = shares.min() * ours["sample"].isin(theirs["sample"].unique()).mean()
        audit = self.audit_of(fault.setting)
        span = audit.setting.span[audit.judges.index(self.judge)]
        is_share = fault.kind in (FaultKind.INVALID, FaultKind.STUCK)
        return float((1 - kept) * (1 if is_share else span))

    def _is_worse(self, change: Row) -> bool:
        """Whether a figure that showed no fault has clearly got worse.

        A loss of agreement is too costly to miss, so its own interval decides.
        """
        metric, value = change["metric"], change["value"]
        if metric == "agreement":
            return bool(change["high"] < 0)
        if not change["clear"]:
            return False
        if metric == "first_rate":
            return bool(abs(change["b"] - 0.5) > abs(change["a"] - 0.5))
        if metric == "probe_effect":
            probe = self.probe(change["setting"])
            return bool(value > 0 and (probe in FALLING or (probe in RISING and change["b"] > 0)))
        return bool(value > 0)


def reviews(
    rows: pd.DataFrame,
    audits: Sequence[Audited],
    faults: Sequence[Fault],
    undecided: Mapping[str, Sequence[str]],
) -> list[Review]:
    """A review of each judge that has candidates and verdicts of its own, the one in use first."""
    judges = {name for audit in audits for name in audit.judges}
    in_use = {it.judges[it.roster.in_use] for it in audits if it.roster.in_use is not None}
    named = sorted(
        judges.intersection(rows["fix_of"].unique()), key=lambda it: (it not in in_use, it)
    )
    return [Review(name, rows, audits, faults, undecided) for name in named]


def _against_labels(audit: Audited, names: Sequence[str]) -> Iterator[Measure]:
    """Each judge's false verdicts, and its agreement on the labelled items that the first has seen.

    Agreement is counted as in the choice. It goes by ranks, and so misses a change in leniency.
    """
    if not audit.truth:
        return
    truth, judges = audit.truth, [audit.judges.index(it) for it in names if it in audit.judges]
    items = truth.predictions(judges[0])[0] & ~np.isnan(truth.items.y)
    if not items.any():
        return
    ballots = Ballots(truth, audit.roster, judges, items)
    cell = {"setting": audit.setting.number, "generator": ALL, "sample": ballots.items.sample}
    scores = (
        pd.DataFrame({**cell, "evaluator": audit.judges[it], "y": ballots.scores(Candidate((it,)))})
        for it in judges
    )
    yield Measure("agreement", pd.concat(scores, ignore_index=True))
    yield from false_rates([Errors(truth, it) for it in judges])


def _same_scores(rows: pd.DataFrame) -> Measure:
    commonest = rows.groupby("evaluator", observed=True)["y"].transform(lambda y: y.mode().iloc[0])
    observed = rows[["setting", "evaluator", "sample"]].assign(generator=ALL)
    return Measure(SAME_SCORE, observed.assign(y=(rows["y"] == commonest).astype(float)))


def _tells_texts_apart(audit: Audited, name: str) -> bool:
    """Whether a candidate's verdicts clearly go with the labels, or with the audited judges'."""
    if name not in audit.judges:
        return False
    agreement = audit.figure("agreement", name)
    if agreement and agreement["low"] > (0.5 if audit.setting.paired else 0):
        return True
    truth, setting = audit.truth or Truth(audit.setting), audit.setting
    audited = np.unique(setting.asked.judge[(setting.rows["fix_of"] == "").to_numpy()])
    theirs = pd.DataFrame({it: truth.predictions(it)[1] for it in audited[audited < setting.panel]})
    ours, usual = truth.predictions(audit.judges.index(name))[1], theirs.mean(axis=1).to_numpy()
    if not (both := ~np.isnan(ours + usual)).any():
        return False
    scores = {
        "all": 0,
        "sample": truth.items.sample[both],
        "y": rank_scores(ours[both], usual[both]),
    }
    return bool(mean(pd.DataFrame(scores), ["all"])["low"].iloc[0] > 0)
