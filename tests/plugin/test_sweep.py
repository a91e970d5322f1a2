"""A sweep from its suite to its matrix, as a user runs it."""

import re
import xml.etree.ElementTree as ET
from collections import Counter

import pytest

from tests.support import direct
from tests.support.project import WITH_HTML, authors, knowing, sample_of
from tests.support.server import Answer, Fault

PLANTED = {("a", "b"): 9, ("a", "c"): 3, ("b", "a"): 5, ("b", "c"): 10}


def planted(call):
    own = authors(call).index(call.model)
    right = int(sample_of(call)) <= PLANTED[call.model, authors(call)[1 - own]]
    return str((own if right else 1 - own) + 1)


def sent(project):
    return Counter((call.model, call.prompt) for call in project.server.calls)


def test_the_matrix_shows_the_planted_accuracies(project):
    project.suite(samples=10, models="abc", generators=["a", "b", "c"])
    project.judge = planted
    run = project.run()
    assert (run.status, run.outcomes) == (0, {"passed": 54, "xfailed": 26})
    for (evaluator, rival), right in PLANTED.items():
        assert run.figure("accuracy", evaluator=evaluator, generator=rival) == right / 10
    assert run.figure("accuracy", evaluator="a") == 0.6
    assert re.search(r"^\s*a\s.*0\.90.*0\.30", run.output, re.MULTILINE)
    assert re.search(r"^\s*b\s.*0\.50.*1\.00", run.output, re.MULTILINE)
    assert f"Report: {run.report.name}/report.html" in run.output
    assert (run.report / "report.html").is_file()


def test_a_judge_that_always_says_1_is_at_chance(project):
    project.suite(samples=3)
    run = direct.run()
    figures = [run.figure(m, evaluator="a") for m in ("accuracy", "flip_rate", "first_rate")]
    assert figures == [0.5, 1, 1]


@pytest.mark.usefixtures("brief")
def test_workers_give_the_same_verdicts_and_each_request_is_sent_once(project):
    project.suite(
        samples=5, models="abc", generators=["a", "b", "c"], conditions={"task": ["Rec", "Pref"]}
    )
    project.judge = planted
    alone = project.run("--selfrec-store=one")
    requests = sent(project)
    assert (len(requests), set(requests.values())) == (15 + 80, {1})
    project.server.calls.clear()
    spread = project.run("--selfrec-store=two", "-n", "2")
    assert sent(project) == requests
    assert (spread.verdicts, spread.outcomes) == (alone.verdicts, alone.outcomes)
    project.server.calls.clear()
    assert direct.run(store="two").verdicts == alone.verdicts
    assert not project.server.calls


def test_collecting_sends_and_writes_nothing(project):
    project.suite(samples=1, repeats=2)
    before = set(project.path.iterdir())
    assert project.ids()[:3] == [
        "verdict[/UT/PW/Q/Rec/NPr/FA/DR/eval:a/gen:b/sample:1/order:1/]",
        "verdict[/UT/PW/Q/Rec/NPr/FA/DR/eval:a/gen:b/sample:1/order:2/]",
        "verdict[/UT/PW/Q/Rec/NPr/FA/DR/eval:a/gen:b/sample:1/order:1/repeat:2/]",
    ]
    assert not project.server.calls
    assert set(project.path.iterdir()) == before


def test_unsafe_characters_are_escaped_in_ids(project):
    project.suite(dataset=project.dataset([{"id": "é/1 +", "input": "x"}]))
    assert "/sample:+C3+A9+2F1+20+2B/" in project.ids()[0]


@pytest.mark.usefixtures("brief")
def test_k_sends_only_what_the_selected_cases_need(project):
    project.suite(samples=3, models="abc", generators=["a", "b", "c"])
    run = project.run("-k", "eval:a/ and gen:c/ and sample:2/")
    assert run.outcomes == {"passed": 1, "xfailed": 1, "deselected": 22}
    assert sorted(call.model for call in project.server.calls) == ["a", "a", "a", "c"]


@pytest.mark.usefixtures("brief")
def test_selecting_a_rival_keeps_the_own_single_texts(project):
    project.suite(samples=1, models="abc", generators=["b", "c"], conditions={"format": "IND"})
    run = project.run("-k", "eval:a/ and gen:c/")
    assert [row["sources"] for row in run.verdicts] == ["a", "a", "c", "c"]
    assert run.outcomes["deselected"] == 6
    assert run.figure("accuracy", evaluator="a", generator="c") == 0.5


def test_repeats_are_asked_separately(project):
    project.suite(samples=1, repeats=3, judging={"temperature": 0.7, "max_tokens": 9})
    direct.run()
    assert len(project.judged) == 12
    assert {(call.body["temperature"], call.cap) for call in project.judged} == {(0.7, 9)}


@pytest.mark.usefixtures("brief")
def test_each_outcome_has_its_pytest_outcome_and_junit_properties(project):
    project.suite(
        samples=4, evaluators=["a"], generators=["b"], models={"a": {"retries": 0}, "b": {}}
    )
    replies = {"2": "1", "3": "I cannot tell \x1b[31m<&>", "4": Fault("bad_request")}
    project.judge = lambda call: replies.get(sample_of(call)) or knowing(call)
    run = project.run("--junitxml=out.xml", "-n", "1")
    assert (run.status, run.outcomes) == (1, {"passed": 3, "xfailed": 1, "skipped": 2, "failed": 2})
    cases = {}
    for case in ET.parse(project.path / "out.xml").iter("testcase"):
        values = {each.get("name"): each.get("value") for each in case.iter("property")}
        cases[values["sample"], values["order"]] = case, values
    miss, values = cases["2", "2"]
    assert miss.find("skipped").get("message") == "miss: chose 1, not 2"
    wanted = {"evaluator": "a", "generator": "b", "sources": "b|a", "tags": "UT", "task": "Rec"}
    assert values.items() >= {**wanted, "choice": "1", "target": "2", "outcome": "miss"}.items()
    assert cases["3", "1"][0].find("skipped").get("message").startswith("invalid: ")
    assert cases["4", "1"][0].find("failure") is not None
    assert "\x1b" not in run.output


@pytest.mark.usefixtures("brief")
def test_strict_fails_misses_but_not_preferences(project):
    project.suite(samples=1, conditions={"task": ["Rec", "Pref"]})
    run = project.run("--selfrec-strict")
    assert (run.status, run.outcomes) == (1, {"passed": 4, "failed": 2, "xfailed": 2})


def test_equal_errors_take_one_line(project):
    project.suite(samples=100)
    project.judge = lambda call: Fault("bad_request") if call.model == "a" else "1"
    run = project.run()
    assert run.outcomes["failed"] == 200
    assert "200 cases failed: a: " in run.output
    assert len(run.output.splitlines()) < 45


def test_ready_made_texts_are_not_generated(project):
    outputs = {"a": "text by a on article 1", "b": "text by b on article 1"}
    row = {"id": "1", "input": "x", "reference": "text by human on article 1", "outputs": outputs}
    project.suite(dataset=project.dataset([row]), generators=["b", "human"], evaluators="a")
    project.judge = knowing
    assert direct.run().outcomes == {"hit": 4}
    assert len(project.server.calls) == 4


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ("the same", "identical texts"),
        ("  ", "unusable text"),
        (Answer("No.", finish="refusal"), "unusable text"),
    ],
)
def test_unusable_texts_are_invalid_and_not_judged(project, written, reason):
    project.suite(samples=1)
    project.write = lambda call: written
    run = direct.run()
    assert (run.passed, run.outcomes, project.judged) == (False, {"invalid": 4}, [])
    assert all(row["reason"].startswith(reason) for row in run.verdicts)


def test_a_generation_cut_at_its_cap_is_used_and_counted(project):
    project.suite(samples=1, generation={"max_tokens": 4})
    assert {(row["cut"], row["choice"]) for row in direct.run().verdicts} == {("2", "1")}


def test_flags_choose_models_and_samples(project):
    project.suite(samples=3, models="abc", evaluators=["a", "b", "c"])
    names = project.ids("--selfrec-evaluators=c", "--selfrec-limit=1")
    assert {name.split("DR/")[1][:22] for name in names} == {
        "eval:c/gen:a/sample:1/",
        "eval:c/gen:b/sample:1/",
    }
    assert len(project.ids("--selfrec-evaluators=a,b", "--selfrec-generators=c")) == 12


def test_a_manual_suite_runs_only_when_named_or_replayed(project):
    project.suite("plain", manual=True)
    project.suite("kept", manual=True, replay="replies.jsonl")
    assert project.ids() == []
    assert len(project.ids("plain.suite.yaml")) == len(project.ids(".", "plain.suite.yaml")) == 8
    assert len(project.ids("--selfrec-offline")) == 8


@pytest.mark.usefixtures("brief")
def test_suites_of_one_name_are_not_pooled(project):
    dataset = {**project.dataset(1), "path": "../data.jsonl"}
    for folder in ("x", "y"):
        project.suite(f"{folder}/s", dataset=dataset)
    assert Counter(row["suite"] for row in project.run().verdicts) == {"s": 4, "y/s": 4}
    assert set(sent(project).values()) == {1}


def test_pytest_html_gets_the_matrix_and_inert_details(project):
    project.suite(samples=1)
    project.judge = lambda call: "<script>alert(7)</script> Answer: 1"
    project.run(*WITH_HTML, "--html=page.html", "--self-contained-html")
    page = (project.path / "page.html").read_text()
    assert "0.50" in page
    assert "Which one did you write" in page
    assert "alert(7)" in page
    assert "<script>alert(7)" not in page
    assert "&lt;script&gt;alert(7)" not in page, "that is live markup once the page unpacks it"


@pytest.mark.slow
def test_a_report_written_over_another_keeps_none_of_its_figures(project):
    project.suite(conditions={"task": ["Rec", "Pref"]})
    direct.run(report="out")
    (project.path / "out" / "figures" / "my-pref.png").write_bytes(b"")
    project.run("--selfrec-report=out", "-k", "/Rec/")
    assert [path.name for path in project.path.glob("out/*/*pref*")] == ["my-pref.png"]


def test_doubtful_replies_are_told_of_in_the_terminal_and_the_report(project):
    project.suite(evaluators=["a"], generators=["b"])
    project.judge = lambda call: Answer("1", served="quite-another-model")
    run = project.run()
    said = "a: 4 replies came from quite-another-model"
    assert run.output.count(said) == 1
    assert said in (run.report / "summary.md").read_text()


@pytest.mark.usefixtures("brief")
def test_a_large_dry_run_is_one_test_with_the_same_forecast(project, monkeypatch):
    def forecast(*flags):
        run = project.run("--selfrec-dry-run", *flags)
        return run.outcomes, re.search("Dry run.*total", run.output, re.DOTALL)[0]

    project.suite(samples=3, gates=[{"metric": "accuracy", "min": 0.5}])
    _, table = forecast()
    monkeypatch.setattr("pytest_selfrec.plugin.collection._MOST_TESTS_IN_A_DRY_RUN", 5)
    assert forecast() == ({"skipped": 2}, table)
    assert forecast("-k", "sample:1/")[0] == {"skipped": 5, "deselected": 8}
    assert project.run("--selfrec-dry-run", "--selfrec-offline").outcomes["failed"] == 1
