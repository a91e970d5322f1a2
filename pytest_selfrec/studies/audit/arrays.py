"""One setting's verdicts as arrays for ``stats``, with the names that their numbers stand for."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.core.cases import ALL
from pytest_selfrec.importers.logs.kinship import share_families
from pytest_selfrec.stats.frames import (
    Floats,
    Ints,
    codes_of,
    distinct,
    number_groups,
    select,
)
from pytest_selfrec.stats.judgments import Bools, Judgments
from pytest_selfrec.stats.length import LengthFit, fit_length
from pytest_selfrec.studies.audit.blanks import judged
from pytest_selfrec.studies.audit.table import unprobed


class Setting:
    """The verdicts of one suite, dataset, format and criterion.

    Judges are numbered with the panel first, and then whoever gave the truth. Every ``y`` is
    moved to a scale from 0 to 1, and ``low`` and ``span`` lead back to each judge's own.
    """

    def __init__(self, rows: pd.DataFrame) -> None:
        self.number, self.paired = int(rows["setting"].iloc[0]), bool(rows["paired"].iloc[0])
        against_itself = rows["first_author"].to_numpy() == rows["second_author"].to_numpy()
        self.rows = rows = rows[~against_itself]
        is_truth = (rows["role"] == "truth").to_numpy()
        judge, starts = number_groups(is_truth.astype(np.int64), codes_of(rows["evaluator"]))
        self.judges = [str(name) for name in rows["evaluator"].iloc[starts]]
        self.panel = int((~is_truth[starts]).sum())
        """How many of the judges are on the panel."""
        shown = ("first_author", "second_author" if self.paired else "first_author")
        self.authors = sorted({str(name) for side in shown for name in rows[side].unique()})
        first, second = (self._numbers(rows[side]) for side in shown)
        sample, self._starts = number_groups(codes_of(rows["sample"]))
        self.low, self.span = self._scales(judge, is_truth)
        self.asked = Judgments(
            judge=judge,
            sample=sample,
            first=first,
            second=second,
            y=(rows["y"].to_numpy() - self.low[judge]) / self.span[judge],
            weight=rows["y_weight"].to_numpy() / rows["y_weight"].mean(),
            offset=rows["ordered"].to_numpy(dtype=float) if self.paired else np.ones(len(rows)),
            length=rows["log_length"].to_numpy(),
            paired=self.paired,
            authors=len(self.authors),
            samples=int(sample.max(initial=-1)) + 1,
        )
        """Every row, with a ``y`` of NaN if it is invalid or failed."""
        self.valid = self.asked.take(~np.isnan(self.asked.y))
        origins = ["evaluator", "jury_of", "variant_of", "tuned_from"]
        about = select(rows, origins, starts[: self.panel])
        self.is_jury: Bools = (about["jury_of"] != "").to_numpy()
        self.is_variant: Bools = (about["variant_of"] != "").to_numpy()
        self._models = np.where(self.is_variant, about["variant_of"], about["evaluator"])
        self._is_tuned: Bools = (about["tuned_from"] != "").to_numpy()
        bases = np.where(self._is_tuned, about["tuned_from"], self._models)
        if len(set(bases[~self.is_jury])) > 1:
            self._models = bases
        self.own, self.relatives, self.family = self._kinship()

    def _numbers(self, authors: pd.Series[Any]) -> Ints:
        places = pd.Index(self.authors).get_indexer(authors.cat.categories)
        return np.asarray(places[codes_of(authors)], dtype=np.int64)

    def _scales(self, judge: Ints, is_truth: Bools) -> tuple[Floats, Floats]:
        """A scale that is not given runs from the panel's lowest score to the judge's highest."""
        rows, truth = self.rows, np.where(is_truth, self.panel, judge)
        lowest = rows["y"].groupby(is_truth).transform("min")
        low = rows["y_low"].groupby(truth).transform("min").fillna(lowest).fillna(0)
        high = rows["y_high"].fillna(rows["y"]).groupby(truth).transform("max")
        usual = high.groupby(is_truth).transform("max")
        span = (high - low).where(high > low, usual - low).where(usual > low, 1)
        first = np.unique(judge, return_index=True)[1]
        return low.to_numpy(dtype=float)[first], span.to_numpy(dtype=float)[first]

    def _kinship(self) -> tuple[Bools, Bools, Ints]:
        """Each judge's own authors and its relatives, and a number for each author's family."""
        rows, families = self.rows, dict[str, str]()
        for sources, names in distinct(rows, ["sources", "families"]):
            shown = zip(sources.split("|"), names.casefold().split("|"), strict=False)
            families |= {author: name for author, name in shown if name}
        about = distinct(rows.assign(judge=self.asked.judge), ["judge", "own", "family"])
        about = [(judge, own, name) for judge, own, name in about if judge < self.panel]
        stated = {self.judges[judge]: name.casefold() for judge, _, name in about if name}
        own_of = {self.judges[judge]: own for judge, own, _ in about if not self.is_jury[judge]}
        share_families(stated, families, own_of)
        authors = np.array(self.authors, dtype=str)
        family = np.array([families.get(author, f"|{author}") for author in self.authors], str)
        owns, relatives = np.zeros((2, self.panel, len(authors)), dtype=bool)
        for judge, own, _ in about:
            owns[judge] |= np.isin(authors, own.split("|"))
            relatives[judge] = family == stated.get(self.judges[judge], "")
        owns[self.is_jury] = relatives[self.is_jury] = False
        return owns, relatives & ~owns, np.unique(family, return_inverse=True)[1]

    @cached_property
    def seated(self) -> Bools:
        """The judges that others are measured against: one for each model, and no jury.

        Variants of a model share its tastes, so together they would outvote strangers and make
        ordinary taste look small. The seat goes to the plain model, or else to its first variant.
        A tuned judge shares its base's seat, unless there is no other model to measure it against.
        Then each has a seat, and they are measured against one another, as siblings.
        """
        silent = ~np.isin(np.arange(self.panel), self.valid.judge)
        in_turn = np.lexsort((self.is_variant, self._is_tuned, silent))
        seated = np.zeros(self.panel, dtype=bool)
        seated[in_turn[np.unique(self._models[in_turn], return_index=True)[1]]] = True
        return seated & ~self.is_jury

    def seated_with(self, judge: int) -> Bools:
        """The panel on which a judge is measured: the usual one, with it in its model's seat."""
        if judge < 0 or self.is_jury[judge]:
            return self.seated
        is_it = np.arange(self.panel) == judge
        return np.where(self._models == self._models[judge], is_it, self.seated)

    def panels(self) -> Iterator[tuple[Bools, list[int]]]:
        """Each panel that is needed, the usual one first, with the judges that it is to measure."""
        yield self.seated, np.flatnonzero(self.seated | self.is_jury).tolist()
        for judge in np.flatnonzero(~self.seated & ~self.is_jury).tolist():
            yield self.seated_with(judge), [judge]

    def of(self, judge: int) -> Judgments:
        """One judge's valid verdicts."""
        return self.valid.take(self.valid.judge == judge)

    @cached_property
    def samples(self) -> list[str]:
        return [str(name) for name in self.rows["sample"].iloc[self._starts]]

    @cached_property
    def put_to_panel(self) -> Bools:
        """Which rows of ``asked`` were put to the panel. A case that was filtered out was not."""
        return np.asarray((self.asked.judge < self.panel) & ~self.rows["filtered"].to_numpy())

    @cached_property
    def lengths(self) -> list[LengthFit | None]:
        """Each judge's taste for length."""
        return [fit_length(self.of(judge)) for judge in range(len(self.judges))]

    def figure(
        self, metric: str, judge: int, author: int | None, numbers: tuple[Any, ...]
    ) -> dict[str, Any]:
        """A row of the summary. ``numbers`` are the value, low, high, n and samples.

        Judge -1 is the whole panel.
        """
        name = ALL if author is None else self.authors[author]
        evaluator = ALL if judge < 0 else self.judges[judge]
        cell = {"setting": self.number, "evaluator": evaluator, "generator": name}
        columns = ("value", "low", "high", "n", "samples")
        return {**cell, "metric": metric, **dict(zip(columns, numbers, strict=True))}


def each_setting(rows: pd.DataFrame) -> Iterator[Setting]:
    """The settings in which some verdict compares two authors, or scores one.

    Verdicts that were given by rule, for a blank answer, are no part of them. Nor are probes'.
    """
    for _, part in judged(unprobed(rows)).groupby("setting"):
        if (part["first_author"].to_numpy() != part["second_author"]).any():
            yield Setting(part)


def around(value: Any, margin: Any) -> tuple[Any, Any, Any]:
    """A value and the ends of its interval."""
    return value, value - margin, value + margin
