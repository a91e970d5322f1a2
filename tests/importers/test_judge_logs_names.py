"""Who is who among the judges and authors of past verdicts."""

import pytest

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.importers.logs import Naming, read_judgments
from tests.support.judge_logs import mt_single, save


@pytest.fixture
def read(tmp_path):
    def read(evaluator, *authors, together=False, **naming):
        records = [
            mt_single(0 if together else number, model=author, judge=evaluator)
            for number, author in enumerate(authors)
        ]
        found = read_judgments([save(tmp_path / "log.jsonl", records)], Naming(**naming))
        return found.judgments, "\n".join(found.notes)

    return read


def test_spellings_of_one_model_are_one_author_and_the_judges_own(read):
    rows, notes = read("openai:gpt-4o", "openai/gpt-4o", "gpt-4o-2024-08-06", "gpt-4o-mini", "x")
    assert [it.sources[0] for it in rows] == ["openai/gpt-4o", "openai/gpt-4o", "gpt-4o-mini", "x"]
    assert {(it.evaluator, it.own, it.family) for it in rows} == {
        ("openai:gpt-4o", "openai/gpt-4o", "gpt")
    }
    assert [it.families for it in rows] == [("gpt",)] * 3 + [("",)]
    assert "Matched as one author, shown as the first: openai/gpt-4o, gpt-4o-2024-08-06" in notes
    assert "judge openai:gpt-4o to its own texts: those of openai/gpt-4o" in notes
    assert "gpt: gpt-4o-mini, openai/gpt-4o, openai:gpt-4o" in notes


def test_two_versions_are_not_pooled_and_neither_is_guessed_to_be_own(read):
    rows, notes = read("gpt-4o", "gpt-4o-2024-05-13", "gpt-4o-2024-08-06")
    assert len({it.sources for it in rows}) == 2
    assert rows[0].own == "gpt-4o"
    assert "may be different versions" in notes
    assert "add --own gpt-4o=gpt-4o-2024-05-13" in notes


def test_another_version_is_not_the_judges_own(read):
    (row,), _ = read("gpt-4o-2024-05-13", "gpt-4o-2024-08-06")
    assert row.own == "gpt-4o-2024-05-13"


@pytest.mark.parametrize(
    ("authors", "together"),
    [(("gpt-4o", "openai:gpt-4o"), True), (("haiku-4.5", "haiku-4.5-thinking"), False)],
)
def test_names_that_are_compared_or_reason_differently_stay_apart(read, authors, together):
    rows, _ = read("ref", *authors, together=together)
    assert tuple(it.sources[0] for it in rows) == authors


def test_options_come_before_the_registry(read):
    rows, _ = read("ours", "gpt-4o", "b", own={"ours": "b"}, families={"lab": ("b", "gpt-4o")})
    assert {(it.own, it.family, it.families) for it in rows} == {("b", "lab", ("lab",))}


@pytest.mark.parametrize(("judge", "truth"), [("human", None), ("expert", "expert")])
def test_the_truth(read, judge, truth):
    assert read(judge, "a", truth=truth)[0][0].role == "truth"


@pytest.mark.parametrize(
    ("naming", "message"),
    [
        ({"own": {"reff": "alpha"}}, "no judge 'reff'. Did you mean 'ref'"),
        ({"own": {"ref": "alpah"}}, "no author 'alpah'. Did you mean 'alpha'"),
        ({"families": {"lab": ("alpha", "beta")}}, "--family lab: there is no model 'beta'"),
        ({"truth": "human"}, "--truth human: there is no judge"),
        ({"judge": "other"}, "--judge other: every file names its judges"),
        ({"author": "other"}, "--author other: every file names its authors"),
    ],
)
def test_an_option_that_matches_nothing_is_refused_unless_it_is_a_fallback(read, naming, message):
    with pytest.raises(InputError, match=message):
        read("ref", "alpha", **naming)
    assert read("ref", "alpha", strict=False, **naming)[0][0].evaluator == "ref"
