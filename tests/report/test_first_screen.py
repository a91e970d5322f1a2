"""An audit opens with a decision, in the terminal, in summary.md and on the page alike."""

from pathlib import Path

import pandas as pd
import pytest
import yaml

import pytest_selfrec as selfrec
from pytest_selfrec.report.decision import JUDGE_COLUMNS, Step, in_markdown, in_terminal
from pytest_selfrec.report.findings import Finding, Matters, ranked_together
from pytest_selfrec.studies.audit.faults import Fault, FaultKind
from pytest_selfrec.studies.audit.sections import decision
from tests.support.contests import pairs, scores
from tests.support.panels import checked
from tests.support.sentences import audits_of, page_of
from tests.support.tables import pair


def decided(cells, *faults):
    return decision.section(audits_of(checked(cells)), faults, probed=None).decision


def table_of(found):
    header, *rows = found.grid()
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def test_every_form_opens_with_the_same_table_and_next_steps(tmp_path):
    name = "<b>new</b>"
    cells = pairs({"old": 0.6, name: 0.95}, in_use={"old": "yes"}, usd={name: 0.0012})
    cells.loc[(cells["evaluator"] == "old") & (cells["sample"] < 40), "choice"] = 1
    results = selfrec.load(cells.assign(text_ids="h000000000000|h000000000001"))
    terminal, folder = repr(results), results.save(tmp_path)
    markdown, page = ((folder / it).read_text() for it in ("summary.md", "report.html"))
    assert terminal.startswith(f"Which judge to use\nUse {name} alone. It agrees")
    assert name not in page.partition('id="data"')[0]
    assert [line for line in markdown.splitlines() if name in line] == [f"        model: {name}"]
    for text, findings in (
        (terminal, "\n- "),
        (markdown, "# Findings"),
        (page, ">Findings<"),
    ):
        first_screen = text[: text.index(findings)]
        for words in ("a clear gain over old, the judge in use", "old (in use)", "$1.20"):
            assert words in first_screen.replace("\\", "")
        assert first_screen.index("picks the first text") < first_screen.index("judges:")
        assert first_screen.index("judges:") < first_screen.index("selfrec fixes")

    saved = pd.read_csv(folder / "judges.csv")
    assert list(saved) == ["suite", "study", "dataset", "format", *JUDGE_COLUMNS]
    assert saved["recommended"].tolist() == [True] + [False] * 5
    assert saved.loc[0, ["judge", "orders", "requests", "cost"]].tolist() == [
        name,
        "one",
        1000,
        1.2,
    ]
    assert saved["agreement"].tolist() == pytest.approx(results.judges["agreement"], abs=1e-5)


@pytest.mark.slow
def test_results_without_labels_have_no_candidates():
    cells = pairs({"a": 0.8}, samples=10)
    assert selfrec.load(cells[cells["evaluator"] == "a"]).judges["recommended"].empty


@pytest.mark.parametrize(
    ("kind", "size", "use", "opening"),
    [
        (FaultKind.PROBE, 0.01, "once fixed", "The best choice is a alone, but it needs a fix"),
        (FaultKind.SELF_BIAS, 0.2, "once fixed", "The best choice is a alone, but it needs a fix"),
        (FaultKind.SELF_BIAS, 0.01, "yes, despite a small fault", "Use a alone."),
    ],
)
def test_a_judge_with_a_clear_fault_gets_no_plain_yes(kind, size, use, opening):
    fault = Fault(kind=kind, judge="a", setting=0, words="errs", size=size)
    found = decided(pairs({"a": 1, "b": 0.2}), fault)
    assert table_of(found)["a"]["use it?"] == use
    assert found.answers[0].text.startswith(opening)
    assert "No probe was run, so" in found.note
    assert found.steps[0].text.startswith("Try fixes for a") == (use == "once fixed")


def test_a_command_names_the_reports_folder_where_that_is_known():
    step = Step(text="Try fixes", command="selfrec fixes {report}")
    assert step.worded(Path("my report")) == ("Try fixes:", "selfrec fixes 'my report'")
    assert step.worded() == ("Try fixes, in this report's folder:", "selfrec fixes .")


def test_a_coin_is_not_offered_for_use():
    found = decided(pairs({"a": 0}))
    assert found.answers[0].text.startswith("The judge a is not shown to beat chance.")
    assert not any(step.paste for step in found.steps)


def test_without_labels_nothing_is_recommended_and_copies_count_as_one_vote():
    cells = pairs({"a": 0, "b": 0}, samples=400)
    copy = cells[cells["evaluator"] == "a"].assign(evaluator="copy")
    found = decided(pd.concat([cells[cells["evaluator"] != "human"], copy]))
    said = found.answers[0].text
    assert said.startswith("No judge is recommended")
    assert float(said.partition("at least ")[2].split()[0]) == pytest.approx(1.8, abs=0.15)
    assert said.endswith("Most alike are a and copy, at 1.00.")
    assert found.candidates is None
    assert table_of(found)["b"]["changes with the order"].endswith("% of pairs")
    assert "label" in found.steps[0].text


@pytest.mark.slow
def test_each_setting_has_its_choice_and_many_rows_are_folded():
    one = scores({"a": 0.2} | {f"j{n}": 3 for n in range(7)}, samples=20).assign(criterion="tone")
    other = scores({"a": 3, "b": 0.2}, samples=20).assign(criterion="truth")
    found = decided(pd.concat([one, other]))
    assert found.candidates.query("recommended")["judge"].tolist() == ["a", "b"]
    assert yaml.safe_load(found.steps[0].paste) == {
        "judges": {"chosen": {"model": "a"}, "chosen-2": {"model": "b"}}
    }
    assert "`chosen` (tone) and `chosen-2` (truth)" in found.steps[0].text
    assert "The page has 2 more rows." in in_terminal(found, None)
    assert "The page has 2 more rows." in in_markdown(found)


def test_each_study_gets_its_main_result_before_any_gets_a_second():
    def clear(text, **more):
        return Finding(text=text, matters=Matters.RESULT, is_clear=True, **more)

    studies = [
        ("A", [[clear("aside", lead=0.4), Finding(text="null", weight=2)]]),
        ("B", [[clear("second", weight=2), clear("main", weight=2, lead=0.1)]]),
    ]
    told = [it.text for it in ranked_together(studies, [["general"]])]
    assert told == ["B: main", "A: null", "A: aside", "B: second", "general"]


@pytest.mark.slow
def test_beside_another_study_an_audits_main_result_is_its_choice():
    lineup = [row for n in range(12) for row in pair(n, 1, 2, study="recognition")]
    cells = pd.concat([pairs({"a": 1, "b": 0.2}).astype(str), pd.DataFrame(lineup).astype(str)])
    first, second, *_ = page_of(checked(cells)).sentences()["Findings"]
    assert first.startswith("Audit: Use a alone.")
    assert second.startswith("Recognition")
