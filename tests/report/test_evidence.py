"""Findings and figures name exactly the verdicts behind them."""

import math
import re

import pytest

from pytest_selfrec.analysis.labels import Key, setting_labels, setting_words
from pytest_selfrec.analysis.verdicts import settings
from pytest_selfrec.report.blocks import Table, together
from pytest_selfrec.report.findings import Finding, Matters
from pytest_selfrec.report.text import tabulated
from pytest_selfrec.stats.frames import records
from tests.support import panels
from tests.support.panels import World
from tests.support.sentences import listed, page_of
from tests.support.tables import audit, checked, sweep


def test_a_finding_keeps_its_figure():
    row = {"name": "a", "metric": "first_rate", "value": 0.8, "low": 0.7, "high": 0.9}
    found = Finding.on(row | {"leads": {"evaluator": ["a"]}}, "text", Matters.HINT)
    assert (found.who, found.what, found.value) == ("a", "first_rate", 0.8)
    assert (found.interval, found.verdicts) == ((0.7, 0.9), {"evaluator": ["a"]})
    assert Finding.on(row | {"low": math.nan}, "text", Matters.HINT).interval is None


@pytest.mark.parametrize("paired", [True, False])
def test_each_figure_of_an_audit_leads_to_as_many_verdicts_as_it_counts(paired):
    world = World(paired=paired, judges=4, authors=4, samples=16, labelled=0.7, families=True)
    table = panels.checked(world.cells())
    sections = page_of(table).sections
    seen = set()
    for block in (block for it in sections for block in it.blocks if isinstance(block, Table)):
        if not (block.leads and "n" in block.frame):
            continue
        for row, leads in zip(records(block.frame), block.leads, strict=True):
            metric = row.get("metric", block.name)
            if metric in ("corrected", "harmful_excess") or math.isnan(row["value"]):
                continue
            faults = {"flip_rate": 2, "tie_rate": 1, "harmful_rate": 1}
            expected = row["n"] * row["value"] * faults[metric] if metric in faults else row["n"]
            assert len(listed(table, sections, leads)) == round(expected), row
            seen.add(metric)
    assert seen >= {"agreement", "length_effect", "length_excess"}
    assert not paired or seen >= {"first_rate", "flip_rate", "harmful_rate", "win_rate"}


def test_several_figures_lead_to_their_verdicts_and_to_no_mixture_of_them():
    a, b = ({"setting": [0], "evaluator": [name]} for name in "ab")
    c = {"setting": [1], "evaluator": ["c"]}
    assert together([a, b]) == {"setting": [0], "evaluator": ["a", "b"]}
    assert together([a, b, c]) == {"either": [together([a, b]), c]}
    assert together([a, None]) is None


def test_tables_show_words_for_codes_and_explain_their_columns():
    rows = audit(12)[0].assign(method="ask").to_dict("records")
    table = checked(rows + sweep("ab", 3, task=["Pref"], tags=["AT", "UT"], method=["ask"]))
    page, words = page_of(table), setting_words(table)
    key = Key.of(table, setting_labels(settings(table), table), words)
    tables = {it.name: it for s in page.sections for it in s.blocks if isinstance(it, Table)}
    assert "PW" in tables["counts"].frame["setting"].iloc[0]
    for each in tables.values():
        assert not re.search(
            r"\b(PW|UT|AT|Rec|Pref)\b|method:", str(tabulated(each, key, words, 9)[0])
        )
    assert key.in_words("AT PW Rec against Pref") == (
        "texts as its own turns, recognition against preference"
    )
    peers = tables["self-against-peer"]
    unexplained = [
        it for it in peers.frame if not (peers.columns.get(it) or key.meaning(it, peers.frame))
    ]
    assert unexplained == ["suite", "study"]
