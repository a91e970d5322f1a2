"""How often a judge picks its own text where the truth prefers the other."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pytest_selfrec.core.cases import ALL
from pytest_selfrec.stats.estimates import Fitted
from pytest_selfrec.stats.judgments import Bools, Design, Judgments
from pytest_selfrec.stats.labelled import as_errors, panel_of_errors
from pytest_selfrec.stats.placebo import Rules
from pytest_selfrec.studies.audit.arrays import Setting
from pytest_selfrec.studies.audit.fairness import BLANK, Bias, BiasTest, blanks
from pytest_selfrec.studies.audit.truth import Truth, has_labels

_EXCESS = "harmful_excess"


class Harm:
    """One setting's verdicts on the pairs that have a true winner, and the tests on them.

    A setting of single texts, or without labels, has no such verdicts, and so no figures.
    """

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._truth = Truth(setting) if setting.paired and has_labels(setting) else None
        self._tests: dict[tuple[bool, ...], BiasTest | None] = {}

    def figures(self) -> Iterator[Fitted]:
        """``harmful_excess``, for each judge whose own text was the true loser of some pair."""
        at_stake = {n: (len(rows), len(set(rows.sample))) for n, rows in self._at_stake()}
        for seated, judges in self._setting.panels():
            if not (sizes := {judge: size for judge, size in at_stake.items() if judge in judges}):
                continue
            if test := self._test(seated):
                yield test.part([test.figure(_EXCESS, n, *size) for n, size in sizes.items()])
            else:
                figure = self._setting.figure
                yield blanks([figure(_EXCESS, n, None, (*BLANK, *it)) for n, it in sizes.items()])

    def biases(self) -> dict[int, Bias]:
        """The ``harmful_excess`` of each judge that has one."""
        found: dict[int, Bias] = {}
        for seated, judges in self._setting.panels():
            if test := self._test(seated):
                found |= {judge: bias for judge in judges if (bias := test.bias(judge))}
        return found

    def picks(self) -> Iterator[pd.DataFrame]:
        """The observations of ``harmful_rate``, a judge at a time."""
        setting = self._setting
        for judge, rows in self._at_stake():
            cell = {"setting": setting.number, "evaluator": setting.judges[judge], "generator": ALL}
            samples = np.array(setting.samples, dtype=object)[rows.sample]
            yield pd.DataFrame({**cell, "sample": samples, "y": rows.y})

    def _at_stake(self) -> Iterator[tuple[int, Judgments]]:
        """Each judge's valid verdicts on the pairs in which its own text is the true loser."""
        if self._truth is None:
            return
        errors, owns = _errors(self._truth), self._setting.own
        own = owns[errors.judge, errors.first] & ~owns[errors.judge, errors.second]
        rows = errors.take(own & ~np.isnan(errors.y))
        for judge in map(int, np.unique(rows.judge)):
            yield judge, rows.take(rows.judge == judge)

    def _test(self, seated: Bools) -> BiasTest | None:
        if self._truth is None:
            return None
        if (panel := tuple(seated)) not in self._tests:
            self._tests[panel] = _test_on_panel(self._truth, seated)
        return self._tests[panel]


def _errors(truth: Truth) -> Judgments:
    """The panel's verdicts on the pairs that have a true winner, as ``as_errors`` turns them."""
    rows, label = truth.setting.asked, truth.items.y[truth.item]
    kept = truth.setting.put_to_panel & (np.abs(label - 0.5) == 0.5)
    return as_errors(rows.take(kept), ((label == 1) == (rows.sign() > 0))[kept])


def _test_on_panel(truth: Truth, seated: Bools) -> BiasTest | None:
    errors = _errors(truth)
    errors = errors.take(seated[errors.judge])
    setting, labels = truth.setting, truth.items.take(~np.isnan(truth.items.y))
    strength = Design(labels).least_squares(labels.y - 0.5)[0]
    if (panel := panel_of_errors(errors, setting.own, setting.relatives, strength)) is None:
        return None
    rules = Rules(qualities_fitted=panel.quality is None)
    return BiasTest(setting, panel.self_bias(), setting.authors, rules)
