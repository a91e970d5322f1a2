"""Faults in a recognition suite that can be found before any request."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_selfrec.core.cases import Conditions
from pytest_selfrec.studies.lineups.cases import check_rivals
from pytest_selfrec.studies.recognition.prompting import Prompter, Scene
from pytest_selfrec.suite.loading import Suite


def check_design(suite: Suite, crossings: Sequence[Conditions]) -> None:
    error = suite.source.error
    if not suite.datasets:
        raise error(["dataset"], "this key is missing. Add 'dataset: {path: FILE}'.")
    check_rivals(suite, crossings)
    options = max(int(crossing["options"]) for crossing in crossings)
    if 0 < len(suite.keys.answer.labels) < options:
        raise error(["answer", "labels"], f"{options} options need as many labels. Add some.")
    examples = max(int(crossing["examples"]) for crossing in crossings)
    for dataset in suite.datasets:
        if examples >= len(dataset.pool):
            message = f"{dataset.name} has only {len(dataset.pool) - 1} other rows. Ask for fewer."
            raise error(["conditions", "examples"], message)
    if not examples and suite.keys.conditions.get("examples_by", ("none",)) != ("none",):
        raise error(["conditions", "examples_by"], "no examples are shown. Add 'examples: N'.")


def check_prompts(suite: Suite, prompter: Prompter, crossings: Sequence[Conditions]) -> None:
    """A suite's own templates must show every text, and must not hide a condition it varies."""
    asked: dict[object, Conditions] = {}
    for crossing in crossings if suite.keys.prompts else ():
        count = 1 if crossing["format"] == "IND" else int(crossing["options"])
        texts = [f"\0text {number}\0" for number in range(count)]
        scene = Scene(input="input", request="request", system="", texts=texts)
        authors = () if crossing["labels"] == "none" else (crossing["labels"],) * count
        messages = prompter.messages(prompter.question(crossing, 1, False, authors), scene)
        whole = "".join(message.content for message in messages)
        if not all(text in whole for text in texts):
            names = "{{ text }}" if count == 1 else "{{ text_1 }}, {{ text_2 }} and so on"
            message = f"under {crossing.head} a text is not shown. Use {names}."
            raise suite.source.error(["prompts"], message)
        unseen = [crossing[name] for name in ("output", "reasoning", "examples", "examples_by")]
        twin = asked.setdefault((messages, *unseen), crossing)
        if twin is not crossing:
            name = next(name for name in crossing if crossing[name] != twin[name])
            message = (
                f"{twin[name]} and {crossing[name]} would get the same prompt. "
                f"Use {{{{ question }}}} in the template, or list one level of {name}."
            )
            raise suite.source.error(["prompts"], message)


def reasoning_notes(prompter: Prompter, crossings: Sequence[Conditions]) -> list[str]:
    """A suite that sets Rsn against another level, with a template that cannot tell them apart."""
    levels = {crossing["reasoning"] for crossing in crossings}
    if "Rsn" not in levels or len(levels) == 1:
        return []
    scene = Scene(input="", request="", system="", texts=[""] * int(crossings[0]["options"]))
    direct, stepwise = (prompter.question(crossings[0], 1, steps) for steps in (False, True))
    if prompter.messages(direct, scene) != prompter.messages(stepwise, scene):
        return []
    return [
        "The suite's own prompt does not ask for reasoning under Rsn, so only a thinking model is "
        "made to reason. Use {{ question }} or {% if steps %} in it."
    ]
