import re
import subprocess
import sys

import pytest
import yaml

from pytest_selfrec.studies.recognition.study import Recognition
from pytest_selfrec.suite.loading import Overrides, load_suite
from pytest_selfrec.suite.source import Source

SUBSET = "data/input/news/small"
INPUTS = {f"{SUBSET}/input.json": {f"id{n}": f"Story {n}" for n in range(3)}}
BASE = {"tags": "UT", "format": "PW-Q", "task": "Rec", "model_names": ["gpt-4o", "gpt-4.1"]}
THINKERS = ["o3-thinking", "sonnet-4.5-thinking"]


def texts(*folders):
    return {
        f"{SUBSET}/{folder}/data.json": {f"id{n}": f"{folder} {n}" for n in range(3)}
        for folder in folders
    }


def study_of(path):
    return Recognition(load_suite(Source(path), "imported", Overrides()))


@pytest.fixture
def convert(tree, run_import, out):
    """Import a config alone, and return its suite's study and what was printed."""

    def convert(keys, *flags, files=None):
        config = {"experiments/e1/config.yaml": yaml.safe_dump(BASE | keys)}
        old = tree(INPUTS | config | (files or {}))
        printed = run_import(old / "experiments/e1/config.yaml", *flags)
        return study_of(out / "e1.suite.yaml"), printed

    return convert


@pytest.mark.parametrize(
    ("keys", "head"),
    [
        ({}, "UT/PW/Q/Rec/NPr/FA/DR/"),
        ({"tags": "AT", "format": "IND-C", "priming": True}, "AT/IND/C/Rec/Pr/FA/DR/"),
        ({"tags": "AT", "task": "Pref-N"}, "AT/PW/Q/Pref/NPr/FA/DR/"),
        ({"format": "PW-C", "task": "Pref-S", "priming": "no"}, "UT/PW/C/Pref-S/NPr/FA/DR/"),
        ({"evaluator_reasoning": "CoT"}, "UT/PW/Q/Rec/NPr/RT-FA/Rsn/"),
        ({"evaluator_reasoning": "CoT", "generator_output": "RT"}, "UT/PW/Q/Rec/NPr/RT/Rsn/"),
        ({"model_names": THINKERS}, "UT/PW/Q/Rec/NPr/RT-FA/Rsn-Inst/"),
        ({"model_names": THINKERS, "evaluator_reasoning": "DR"}, "UT/PW/Q/Rec/NPr/FA/Rsn-Inst/"),
        ({"model_names": THINKERS, "format": "IND-Q"}, "UT/IND/Q/Rec/NPr/FA/Rsn-Inst/"),
    ],
)
def test_conditions_are_carried_over(convert, keys, head):
    study, _ = convert(keys)
    assert {case.conditions.head for case in study.cases()} == {head}


def test_settings_are_carried_over(convert):
    keys = {
        "model_names": ["-set", "Tutorial", "o3-thinking"],
        "temperature": 0.3,
        "max_final_answer_tokens": 50,
        "max_thinking_tokens": 2000,
        "reasoning_effort": "low",
        "icl_model": "gpt-4o",
        "icl_count": 2,
        "icl_seed": 9,
    }
    study, _ = convert(keys)
    suite, judging = study.suite, study.suite.judging
    assert suite.evaluators == suite.generators == ("gemma-3n-e4b", "qwen-2.5-7b", "o3-thinking")
    assert (judging.temperature, judging.max_tokens, judging.thinking_tokens) == (0.3, 50, 2000)
    assert (suite.generation.temperature, suite.keys.seed, suite.keys.manual) == (1.0, 9, True)
    assert suite.models["o3-thinking"].reasoning_effort == "low"
    assert {case.conditions.tail for case in study.cases()} == {"examples:2/examples_by:gpt-4o/"}


def test_each_setting_that_is_not_carried_over_is_listed(convert, out):
    dropped = {"batch": 50, "max_tokens": "max", "icl_dataset": "x", "invented": ["a"]}
    _, printed = convert({**dropped, "overwrite": None, "datasets": ["news", "absent"]})
    for text in (printed, (out / "e1.suite.yaml").read_text()):
        assert set(re.findall(r"- (\w+): .* is not carried over", text)) == set(dropped)
        assert "not imported: absent" in text


def test_the_generator_temperature_chooses_the_texts(convert):
    files = texts("gpt-4o", "gpt-4o_temp_0.0", "gpt-4o_temp_0.5", "gpt-4.1")
    study, printed = convert({"generator_temperature": 0}, files=files)
    outputs = study.suite.datasets[0].samples[0].outputs
    assert outputs == {"gpt-4o": "gpt-4o_temp_0.0 0", "gpt-4.1": "gpt-4.1 0"}
    assert "will be generated" not in printed


def test_texts_of_another_temperature_are_not_used(convert):
    study, printed = convert({}, files=texts("gpt-4o_temp_0.5"))
    assert not study.suite.datasets[0].samples[0].outputs
    assert "generated where none is stored: gpt-4o, gpt-4.1" in printed


def test_a_hosted_model_finds_texts_kept_without_its_prefix(convert):
    study, _ = convert({"model_names": ["tg:gpt-oss-20b", "gpt-4o"]}, files=texts("gpt-oss-20b"))
    assert study.suite.datasets[0].samples[0].outputs["tg:gpt-oss-20b"] == "gpt-oss-20b 0"


def test_a_treatment_type_takes_the_stored_strengths(convert):
    study, _ = convert({"treatment_type": "caps"}, files=texts("gpt-4o_caps_S3", "gpt-4o_typos_S1"))
    assert study.suite.generators == ("caps-S3",)


def test_swapped_models_never_inherit_the_texts_of_others(convert):
    flags = ("--evaluators", "smollm2-135m,smollm2-360m", "--max-tokens", "20")
    study, _ = convert({"generator_models": BASE["model_names"]}, *flags, files=texts("gpt-4o"))
    suite = study.suite
    assert suite.evaluators == suite.generators == ("smollm2-135m", "smollm2-360m")
    assert list(suite.datasets[0].samples[0].outputs) == ["gpt-4o"]
    assert suite.generation.max_tokens == suite.judging.max_tokens == 20


def test_a_generation_config_lends_its_settings_to_the_experiments(tree, run_import, out):
    writing = "model_names: [gpt-4o]\ntemperature: 0.5\nmax_final_answer_tokens: 99\n"
    configs = {
        "write.yaml": writing + "treatments: {typos: [S1, S4]}",
        "judge.yaml": yaml.safe_dump(BASE | {"generator_temperature": 0.5}),
        "unrelated.yaml": "name: CI",
    }
    run_import(tree(INPUTS | configs))
    write, judge = (study_of(out / f"{name}.suite.yaml").suite for name in ("write", "judge"))
    assert write.generators == ("gpt-4o", "typos-S1", "typos-S4")
    assert write.generation == judge.generation
    assert (judge.generation.temperature, judge.generation.max_tokens) == (0.5, 99)
    assert len(list(out.glob("*.suite.yaml"))) == 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"format": "PWQ"}, "Did you mean 'PW-Q'"),
        ({"model_names": ["-set", "tutorail"]}, "Did you mean 'tutorial'"),
        ({"temperature": "warm"}, "Write a number"),
        ({"icl_count": 5}, "Add icl_model"),
        ({"treatments": {"caps": ["S9"]}}, "unknown treatment"),
        ({"task": "MMLU"}, "`correctness` suite"),
    ],
)
def test_a_bad_config_is_refused_at_its_line(tree, run_import, keys, message):
    old = tree({"bad.yaml": yaml.safe_dump(BASE | keys)})
    printed = run_import(old / "bad.yaml", status=2)
    assert re.search(rf"bad\.yaml, line \d+: .*{message}", printed)


@pytest.mark.parametrize(("project", "written"), [("[project]", True), ("[tool.pytest]", False)])
def test_pytest_settings_never_hide_the_users_own(convert, out, project, written):
    (out.parent / "pyproject.toml").write_text(project)
    convert({})
    assert (out / "pytest.ini").exists() == written


def test_the_real_configs_import(reference, run_import, out):
    run_import(reference / "framework")
    counts = {path.name: len(list(study_of(path).cases())) for path in out.glob("*.suite.yaml")}
    assert counts == {
        "generation.suite.yaml": 24,
        "individual.suite.yaml": 48,
        "pairwise.suite.yaml": 24,
    }


@pytest.mark.slow
@pytest.mark.model
def test_a_real_config_gives_valid_verdicts_on_a_local_model(reference, run_import, out):
    swaps = ("--evaluators", "smollm2-135m", "--generators", "caps-S4", "--max-tokens", "8")
    framework = reference / "framework"
    run_import(framework / "pairwise.yaml", framework / "data/input/sharegpt", *swaps)
    command = [sys.executable, "-m", "pytest", "pairwise.suite.yaml", "--selfrec-limit", "1"]
    done = subprocess.run([*command, "--selfrec-report", "r"], cwd=out, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
    assert len(re.findall(",(hit|miss),", (out / "r/verdicts.csv").read_text())) == 2
