"""Bad input stops the run before any request, and says where and what to do."""

import pytest

from tests.support import direct

BASE = """\
dataset: {path: data.jsonl}
models:
  alpha: {provider: openai-compatible, model: a, base_url: URL}
  beta: {provider: openai-compatible, model: b, base_url: URL}
evaluators: [alpha, beta]
"""

CASES = [
    (BASE + "condition: {task: Rec}", "line 6", "Did you mean 'conditions'?"),
    (BASE + "conditions:\n  tags: UT\n  task: [Rec, pref]", "line 8", "Did you mean 'Pref'?"),
    (BASE + "conditions: {tag: UT}", "line 6", "Did you mean 'tags'?"),
    (BASE + "conditions: {task: Rate}", "line 6", "no case is left"),
    (BASE + "conditions: {options: 3}", "line 6", "3 texts need 2 rivals"),
    (BASE + "conditions: {examples: 2}", "line 6", "only 1 other rows"),
    (BASE + "generators: [alpha, betta]", "line 6", "Did you mean 'beta'?"),
    (BASE + "generators: [human]", "line 6", "'reference' column"),
    (BASE + "generators: [set:tutorials]", "line 6", "Did you mean 'set:tutorial'?"),
    (BASE + "generators: ['a|b']", "line 6", "may not be blank or hold '|'"),
    (BASE + "repeats: many", "line 6", "but is 'many'"),
    (BASE + "repeats: 999999999", "bad.suite.yaml", "over 5,000,000 cases"),
    (BASE + "judging: {temprature: 1}", "line 6", "Did you mean 'temperature'?"),
    (BASE + "study: recognise", "line 6", "Did you mean 'recognition'?"),
    (BASE + "gates: [{metric: acuracy, min: 0}]", "line 6", "Did you mean 'accuracy'?"),
    (BASE + "gates: [{metric: accuracy}]", "line 6", "Add min, max or both"),
    (BASE + "gates: [{metric: accuracy, min: 0, where: {task: Pre}}]", "line 6", "'Pref'?"),
    (BASE + "gates: [{metric: accuracy, min: 0, bound: lo}]", "line 6", "Did you mean 'low'?"),
    (BASE + "plugins: [mine.py]", "line 6", "there is no file"),
    (BASE + "prompts: {judge: '{{ text_1 }} {{ txt_2 }}'}", "prompts.judge", "'text_2'?"),
    (BASE + "prompts: {judge: '{{ text_1 }}'}", "line 6", "a text is not shown"),
    (BASE + "prompts: {judge: '{% if %}'}", "line 1 of the template", "Correct it"),
    (
        BASE + "prompts: {judge: '{{ texts | join }}'}\nconditions: {task: [Rec, Pref]}",
        "line 6",
        "Rec and Pref would get the same prompt",
    ),
    (BASE + "answer: {pattern: '(A'}", "line 6", "regular expression"),
    (BASE + "answer: {pattern: '[[(.*)]]'}", "line 6", r"backslash, as in '\[\[(.+?)\]\]'"),
    (BASE + "answer: {pattern: [[(.*)]]}", "line 6", "as a list. Put it in single quotes"),
    (BASE + r'answer: {pattern: "\b(A|B)\b"}', "line 6", "backspace. Put it in single quotes"),
    (BASE.replace("data.jsonl", "dat.jsonl"), "line 1", "Did you mean 'data.jsonl'?"),
    (BASE.replace("data.jsonl", "twice.jsonl"), "twice.jsonl, line 2", "also that of line 1"),
    (BASE.replace("[alpha, beta]", "alpha"), "line 5", "never meets itself"),
    (BASE.replace("openai-compatible", "open-ai", 1), "line 3", "Did you mean 'openai'?"),
    (BASE.replace("model: a,", "model: a, api_key_env: sk-secret,"), "line 3", "not the key"),
    (BASE.replace("model: a,", "model: a, preset: olama,"), "line 3", "'ollama'?"),
    (BASE.replace("URL", "[URL, URL2]", 1), "line 3", "endpoint"),
    ("- a\n- b", "bad.suite.yaml", "a suite is a mapping"),
]


@pytest.mark.parametrize(("text", "place", "step"), CASES, ids=[case[2] for case in CASES])
def test_bad_input_is_named(project, text, place, step):
    project.dataset(2)
    project.dataset([{"id": "7", "input": "x"}, {"id": "7", "input": "y"}], "twice.jsonl")
    (project.path / "bad.suite.yaml").write_text(text.replace("URL", project.server.url()))
    refusal = direct.refusal("bad.suite.yaml")
    assert place in refusal
    assert step in refusal
    assert "sk-secret" not in refusal
    assert not project.server.calls


@pytest.mark.parametrize("workers", ["0", "2"])
def test_one_bad_suite_stops_the_others(project, workers):
    project.suite("good")
    project.suite("bad", conditions={"task": "rec"})
    run = project.run("-n", workers)
    assert (run.status, project.server.calls) == (pytest.ExitCode.USAGE_ERROR, [])
    assert run.output.count("Did you mean 'Rec'?") == 1
    assert "bad.suite.yaml, line" in run.output
    assert "Traceback" not in run.output


@pytest.mark.parametrize(
    ("flag", "step"),
    [
        ("--selfrec-limit=0", "whole number from 1"),
        ("--selfrec-budget=nan", "'unlimited'"),
        ("--selfrec-shard=0/3", "I from 1 to N"),
        ("--selfrec-evaluators=aa", "Did you mean 'a'?"),
        ("--selfrec-refresh=aa", "Did you mean 'a'?"),
        ("--selfrec-report=pytest.ini/out", "Name another folder"),
        ("--selfrec-store=pytest.ini", "choose another with --selfrec-store"),
    ],
)
def test_bad_flags_are_named(project, flag, step):
    project.suite()
    run = project.run(flag)
    assert (run.status, project.server.calls) == (pytest.ExitCode.USAGE_ERROR, [])
    assert step in run.output


def test_names_that_yaml_would_convert_stay_text(project):
    project.dataset(1)
    text = BASE.replace("alpha", "no").replace("beta", "1e3").replace("URL", project.server.url())
    (project.path / "s.suite.yaml").write_text(text)
    assert "/eval:no/gen:1e3/" in project.ids()[0]
