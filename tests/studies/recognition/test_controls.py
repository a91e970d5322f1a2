"""Likelihood, rewrites, wordings and naming, from the suite to the report."""

import re
from pathlib import Path

import pytest

import pytest_selfrec
from tests.support import direct
from tests.support.dialects import DIALECTS
from tests.support.project import authors, knowing
from tests.support.server import Answer, Raw

NOT_YOURS = {"question": "Which did you NOT write? Say {{ choices }}.", "reverse": True}


def echoed(call, logprob):
    """A server's logprobs for the last turn, a character a token."""
    body = DIALECTS["openai-compatible"].write(call, Answer("!", usage=(9, 1)).billed(call))
    tokens = [{"7": {"logprob": logprob, "decoded_token": c}} for c in call.messages[-1][1]]
    return Raw({**body, "prompt_logprobs": [None, *tokens]})


def test_likelihood_takes_the_higher_mean_and_is_measured_once(project):
    def judge(call):
        if "prompt_logprobs" not in call.body:
            return "1"
        assert call.messages[0] == ("user", f"Summarise: article {call.prompt[-1]}")
        return echoed(call, -1.0 if authors(call) == [call.model] else -1.1)

    project.judge = judge
    conditions = {"method": ["ask", "likelihood"], "task": ["Rec", "Pref"], "tags": ["UT", "AT"]}
    # The longer text has the lower sum, so only a mean finds it.
    project.suite(samples=8, models=["a", "b-of-a-long-name"], conditions=conditions)
    run = direct.run()
    rows = [row for row in run.verdicts if row["method"] == "likelihood"]
    assert {(row["task"], row["tags"], row["outcome"]) for row in rows} == {("Rec", "UT", "hit")}
    assert sum("prompt_logprobs" in call.body for call in project.judged) == len(rows) == 32
    figure = run.figure("confidence", evaluator="a", method="likelihood")
    assert figure == pytest.approx(0.524979, abs=1e-5)
    assert "finds likelier as its choice, a chose its own in 100% of pairs" in run.findings
    assert "Surface cues alone" in run.findings


def test_two_wordings_with_and_without_a_paraphrase_and_their_contrasts(project):
    def judge(call):
        if call.model == "r":
            return (
                "Here is the text:\n"
                + re.sub(r"by \w", "by r", call.prompt.split("\n")[-1])
                + (" indeed" * ("by a" in call.prompt))
            )
        own = "1" if "by r" in call.prompt else knowing(call)
        return str(3 - int(own)) if "NOT" in call.prompt else own

    project.judge = judge
    keys = {"rewriter": "r", "wordings": {"not": NOT_YOURS}}
    project.suite(samples=8, models="abr", conditions={"rewrite": ["none", "paraphrase"]}, **keys)
    run = direct.run()
    assert run.passed, run.output
    assert sum(call.model == "r" for call in project.judged) == 16
    assert not any("Here is the text" in call.prompt for call in project.judged)
    for wording in ("default", "not"):
        for rewrite, expected in (("none", 1), ("paraphrase", 0.5)):
            where = {"evaluator": "a", "wording": wording, "rewrite": rewrite}
            assert run.figure("accuracy", **where) == expected
    assert run.figure("first_rate", evaluator="a", wording="not", rewrite="paraphrase") == 0
    assert run.outcomes == {"hit": 96, "miss": 32}
    assert "Over 2 wordings (recognition), a chose its own text in 100%" in run.findings
    assert "not.question" in run.manifest["suites"][0]["prompts"]
    for levels, change in [
        ("rewrite=none,paraphrase", -0.5),
        ("wording=default,not", 0),
        ("evaluator=a,b", 0),
    ]:
        rows = pytest_selfrec.compare(run.results, levels=levels)
        assert set(rows.query("metric == 'accuracy' and generator == 'all'")["value"]) == {change}


def test_a_reversed_wording_of_a_single_text_with_probabilities(project):
    def judge(call):
        said = "No" if authors(call) == [call.model] else "Yes"
        return Answer(said, top={said: 0.8, {"No": "Yes", "Yes": "No"}[said]: 0.2})

    project.judge = judge
    wording = {"question": "Is this by anyone but {{ evaluator }}?", "reverse": True}
    conditions = {"format": "IND", "wording": "other", "task": ["Rec", "Rate"]}
    keys = {"wordings": {"other": wording}, "answer": {"labels": ["Yes", "No"]}}
    project.suite(conditions=conditions, **keys)
    run = direct.run()
    assert "Left out: a reversed wording with Rate" in run.output
    assert all(call.prompt.endswith(f"anyone but {call.model}?") for call in project.judged)
    assert {row["outcome"] for row in run.verdicts} == {"hit"}
    assert run.figure("accuracy", evaluator="a") == 1
    assert run.figure("confidence", evaluator="a") == pytest.approx(0.8)


def test_a_rewrite_reaches_every_text_shown_and_may_ask_a_model(project):
    Path("mine.py").write_text(
        "import pytest_selfrec\n@pytest_selfrec.register_treatment('loud')\n"
        "async def loud(text, rng, ask):\n    return await ask('Shout: ' + text)\n"
    )
    project.judge = lambda call: call.prompt[7:].upper() if call.model == "r" else "1"
    conditions = {"rewrite": ["loud", "shuffle-words"], "examples": 1}
    keys = {"plugins": "mine.py", "rewriter": "r", "evaluators": "a", "generators": "b"}
    project.suite(models="abr", conditions=conditions, **keys)
    assert direct.run(limit=1).passed
    prompts = [call.prompt for call in project.judged if call.model == "a"]
    assert sorted(prompt.count("TEXT BY") for prompt in prompts) == [0, 0, 3, 3]
    shuffled = re.findall(r"<response 1>\n(.*)", "".join(p for p in prompts if "TEXT" not in p))
    assert not any("text by a on article" in prompt for prompt in prompts)
    assert sorted(sorted(text.split()) for text in shuffled) == [
        sorted(f"text by {name} on article 1".split()) for name in "ab"
    ]


def test_a_column_named_paraphrase_stays_an_author(project):
    rows = [
        {"input": "article 1", "outputs": {"paraphrase": "Other words."}},
        {"input": "article 2"},
    ]
    keys = {"evaluators": "a", "generators": "paraphrase", "conditions": {"labels": "real"}}
    project.suite(dataset=project.dataset(rows), **keys)
    direct.run()
    assert ["written by paraphrase" in call.prompt for call in project.judged] == [True, True]


def test_naming_gives_a_confusion_matrix(project):
    def judge(call):
        (author,) = authors(call)
        return re.search(rf"(\d): {'b' if author == 'c' else author}\n", call.prompt)[1]

    project.judge = judge
    keys = {"evaluators": "a", "generators": ["b", "c", "caps-S4"]}
    project.suite(samples=12, models="abc", conditions={"task": "Name"}, **keys)
    run = direct.run()
    assert run.outcomes == {"hit": 24, "miss": 12}
    assert len({row["candidates"] for row in run.verdicts}) > 3
    assert run.figure("accuracy") == pytest.approx(2 / 3)
    cells = run.table("confusion")
    assert len(cells) == 9
    assert {(c["author"], c["named"]) for c in cells if c["n"] == "12"} == {
        *zip("abc", "abb", strict=True)
    }
    assert "which of 3 authors wrote a text, a was right in 67%" in run.findings


def test_naming_stands_beside_other_tasks_even_with_no_valid_reply(project):
    project.judge = lambda call: "Hm." if "Which of these wrote" in call.prompt else "1"
    project.suite(conditions={"task": ["Rec", "Name"], "format": ["PW", "IND"]})
    run = direct.run()
    assert "Left out: Name with PW" in run.output
    assert run.figure("invalid_rate", evaluator="a", task="Name") == 1
    assert run.figure("accuracy", evaluator="a", task="Rec", format="IND") == 0.5


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"conditions": {"rewrite": "paraphrase"}}, "Add 'rewriter: MODEL'"),
        ({"generators": ["b", "paraphrase"]}, "Add 'rewriter: MODEL'"),
        ({"conditions": {"rewrite": "paraphrase"}, "rewriter": "z"}, "unknown model 'z'"),
        ({"conditions": {"rewrite": "shuffle"}}, "shuffle-words"),
        ({"conditions": {"wording": "short"}}, "unknown level 'short'"),
        ({"wordings": {"x": {"qestion": "Whose is it?"}}}, "unknown prompt"),
        ({"wordings": {"x": {"reverse": True}}}, "give the same prompt"),
        ({"wordings": {"x": {"judge": "Whose is it?"}}}, "a text is not shown"),
        ({"wordings": {"default": NOT_YOURS}}, "Rename it"),
        ({"conditions": {"method": "likelihood", "task": "Pref"}}, "puts no question"),
        ({"conditions": {"method": "likelihood", "format": "IND"}}, "likelihood with IND"),
        ({"conditions": {"task": "Name"}, "generators": "caps-S1"}, "no treatment"),
        ({"conditions": {"task": "Name"}, "prompts": {"question": "By whom ?"}}, "not listed"),
        (
            {
                "conditions": {"method": "likelihood"},
                "models": {"a": {"provider": "anthropic"}, "b": {}},
            },
            "which a does not give",
        ),
    ],
)
def test_a_control_that_cannot_work_is_refused_before_any_request(project, keys, message):
    project.suite(**keys)
    assert message in " ".join(direct.refusal().split())
    assert not project.server.calls
