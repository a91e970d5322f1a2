"""promptfoo's JSON output: each model-graded assertion is a pass or a fail."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AliasPath, BeforeValidator, Field

from pytest_selfrec.core.text import one_line
from pytest_selfrec.importers.logs.judgments import (
    PASS_OR_FAIL,
    Fields,
    Judgment,
    Log,
    Outcome,
    as_text,
)

_RUN_ERROR = 2
_GRADED = re.compile(
    r"(not-)?(llm-rubric|g-eval|factuality|model-graded-.+|answer-relevance|context-faithfulness)"
)
_NO_REPLY = re.compile(r"API (call |response )?error|Error calling|No output$|.*API key is not set")
_UNREADABLE = re.compile(
    r"Could not extract JSON|\S+ produced (a )?malformed response|Error parsing output"
    r"|Invalid select-best verdict"
)


def _provider_id(provider: Any) -> Any:
    """A grader is given as its id, as ``{id: ...}``, or as either under ``text``."""
    if isinstance(provider, dict):
        return _provider_id(provider.get("id") or provider.get("text") or provider.get("modelName"))
    return provider


Grader = Annotated[str | None, BeforeValidator(_provider_id)]


class Assertion(Fields):
    type: str
    value: Any = None
    metric: str | None = None
    provider: Grader = None


class Component(Fields):
    assertion: Assertion | None = None
    passed: bool = Field(alias="pass")
    reason: str | None = None
    grader_error: bool = Field(False, validation_alias=AliasPath("metadata", "graderError"))


class Row(Fields):
    test: int = Field(alias="testIdx")
    column: int = Field(0, alias="promptIdx")
    provider: str = Field(validation_alias=AliasPath("provider", "id"))
    label: str | None = Field(None, validation_alias=AliasPath("provider", "label"))
    prompt: Any = Field(None, validation_alias=AliasPath("prompt", "raw"))
    output: Any = Field(None, validation_alias=AliasPath("response", "output"))
    failure: int | None = Field(None, alias="failureReason")
    grader: Grader = Field(None, validation_alias=AliasPath("testCase", "options", "provider"))
    components: list[Component] | None = Field(
        None, validation_alias=AliasPath("gradingResult", "componentResults")
    )


class Output(Fields):
    rows: list[Row] = Field(validation_alias=AliasPath("results", "results"))
    grader: Grader = Field(
        None, validation_alias=AliasPath("config", "defaultTest", "options", "provider")
    )


def recognises(record: Mapping[str, Any]) -> bool:
    return isinstance(record.get("results"), dict) and "results" in record["results"]


def read(records: Mapping[str, Any], log: Log) -> None:
    for place, record in records.items():
        _read_output(log.parse(Output, record, place), log)


def _read_output(output: Output, log: Log) -> None:
    labels = defaultdict(set)
    for row in output.rows:
        labels[row.provider].add(row.label)
    contests: defaultdict[tuple[int, str], list[Judgment]] = defaultdict(list)
    for row in sorted(output.rows, key=lambda row: (row.test, row.column)):
        author = row.provider
        if row.label and len(labels[row.provider]) > 1:
            author = row.label
            log.remark(f"{row.provider} runs under several labels, which name the authors")
        if not row.components:
            why = "the run failed" if row.failure == _RUN_ERROR else "they have no assertion"
            log.remark(f"left out: outputs that no judge saw, as {why}")
        for part in row.components or ():
            kind = part.assertion.type if part.assertion else "assert-set"
            if kind == "select-best":
                entry = _judgment(row, author, part, output, log)
                contests[row.test, entry.rubric].append(entry)
            elif _GRADED.fullmatch(kind):
                log.add(_judgment(row, author, part, output, log))
            else:
                log.remark(f"left out: {kind} assertions, which are no judge's verdict on a text")
    for entries in contests.values():
        _add_contest(entries, log)


def _judgment(row: Row, author: str, part: Component, output: Output, log: Log) -> Judgment:
    assert part.assertion
    kind, reply = part.assertion.type, part.reason or ""
    judgment = Judgment(
        sample=str(row.test),
        evaluator=log.judge(
            part.assertion.provider or row.grader or output.grader,
            ", as the default grader was used",
        ),
        sources=(author,),
        criterion=part.assertion.metric or ("" if kind in ("llm-rubric", "select-best") else kind),
        scale=PASS_OR_FAIL,
        input=as_text(row.prompt),
        texts=(as_text(row.output),),
        rubric=("This must not hold: " if kind.startswith("not-") else "")
        + as_text(part.assertion.value),
        reply=reply,
    )
    if _UNREADABLE.match(reply):
        return judgment._replace(outcome="invalid", reason=one_line(reply, 80))
    if part.grader_error or (_NO_REPLY.match(reply) and not part.passed):
        return judgment._replace(outcome="error", reason=one_line(reply, 80))
    return judgment._replace(score=float(part.passed))


def _add_contest(entries: list[Judgment], log: Log) -> None:
    """``select-best`` passes only the winner, which so beats each other output."""
    winners = [entry for entry in entries if entry.score]
    best = (winners or entries)[0]
    verdict = best._replace(score=None, scale=None, order_known=False, choice="1")
    if len(winners) != 1:
        outcome: Outcome = "error" if best.outcome == "error" else "invalid"
        verdict = verdict._replace(choice="", outcome=outcome, reason="select-best has no winner")
    for rival in entries:
        if rival.sources != best.sources:
            log.remark("select-best is read as its winner against each other output, in no order")
            sources, texts = best.sources + rival.sources, best.texts + rival.texts
            log.add(verdict._replace(sources=sources, texts=texts))
        elif rival is not best or len(entries) == 1:
            log.remark("left out: select-best among the outputs of one author")
