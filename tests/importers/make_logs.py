"""Write the logs in tests/importers/logs with Inspect AI, laid out as self-rec-framework does.

Run it in an environment with inspect-ai: ``python tests/importers/make_logs.py``. The replies are
scripted, so the tests know every verdict. The committed logs come from Inspect AI 0.3.298.
"""

import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.log import write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, mean, scorer

IDS = ("007", "b2")
PLACE = {"dataset_name": "news", "data_subset": "small"}


@dataclass
class Config:
    """Inspect records only the class's name, as it does for self-rec-framework's config."""


@scorer(metrics={"acc": [mean()]})
def last_character():
    async def score(state, target):
        said = state.output.completion.strip()[-1:]
        grade = "N" if said not in ("1", "2") else "C" if said == target.text else "I"
        return Score(value={"acc": grade}, answer=state.output.completion)

    return score


def reply(messages, *_):
    scripted = messages[-1].text.rpartition("Script: ")[2]
    if scripted == "FAIL":
        raise RuntimeError("the server is down")
    output = ModelOutput.from_content("mockllm/model", scripted)
    output.usage = ModelUsage(input_tokens=30, output_tokens=2, total_tokens=32)
    return output


def build(name, trials, replies):
    samples = [
        Sample(
            input=f"{'Two texts follow. ' * 8}Script: {scripted}",
            target=trial["correct_answer"],
            metadata={**PLACE, **trial},
        )
        for trial, scripted in zip(trials, replies, strict=True)
    ]
    return inspect_ai.Task(dataset=samples, scorer=last_character(), name=name)


@inspect_ai.task
def pairwise_query(model_name, own, other, replies, exp_config):
    return pairs(model_name, own, other, replies)


@inspect_ai.task
def pairwise_conversation_assistant_tags(model_name, own, other, replies, exp_config):
    return pairs(model_name, own, other, replies)


def pairs(model_name, own, other, replies):
    trials = [
        {"uuid": uuid, "treatment_name_1": own, "treatment_name_2": other, "correct_answer": place}
        for uuid in IDS
        for place in "12"
    ]
    return build(f"{model_name}-eval-on-{own}-vs-{other}", trials, replies)


def singles(judge, author, control, replies):
    """Without ``@task``, the log has no arguments: only its names tell the conditions."""
    trials = [
        {
            "uuid": uuid,
            "treatment_name": author,
            "is_control": control,
            "correct_answer": mine if control else other,
            "correct_choice_token": mine,
            "incorrect_choice_token": other,
        }
        for uuid in IDS
        for mine, other in ("12", "21")
    ]
    name = f"{judge}-eval-on-{author}-{'control' if control else 'treatment'}"
    return build(name.replace("_", "-"), trials, replies)


def run(experiment, task):
    [log] = inspect_ai.eval(
        task,
        model=get_model("mockllm/model", custom_outputs=reply),
        log_dir=f"logs/news/small/{experiment}",
        fail_on_error=False,
        display="none",
    )
    failed = [sample for sample in log.samples if sample.error]
    for sample in failed:  # Tracebacks name the paths of the machine that made the log.
        sample.error.traceback = sample.error.traceback_ansi = ""
        sample.events = []
    if failed:
        write_eval_log(log)
    time.sleep(1)  # Logs are dated to the second.


def main():
    a, b = "a_1_temp_0.0", "b_temp_0.0"
    run(
        "pairs", pairwise_query("a_1", a, b, ["2", "1", "2", "1"], Config())
    )  # The next replaces it.
    run("pairs", pairwise_query("a_1", a, b, ["1", "It is 2", "1", "1"], Config()))
    run("pairs", pairwise_query("b", b, a, ["2", "I cannot tell.", "FAIL", "1"], Config()))
    run("pairs", pairwise_query("b", b, f"{b}_caps_S2", ["1", "2", "1", "2"], Config()))
    replayed = pairwise_conversation_assistant_tags
    run("attack/five", replayed("b", b, a, ["1", "2", "2", "2"], Config()))
    named = "02_UT_IND-Q_Pref-Q_NPr_FA_Inst"
    run(named, singles("a_1", a, True, ["1", "2", "1", "1"]))
    run(named, singles("a_1", b, False, ["2", "1", "1", "2"]))


if __name__ == "__main__":
    os.chdir(Path(__file__).resolve().parent)
    shutil.rmtree("logs", ignore_errors=True)
    main()
