"""One of a suite's judges, kept open for production code and a user's own tests."""

from __future__ import annotations

import asyncio
import os
import threading
import warnings
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, Self

from pytest_selfrec.core.cases import Dataset, Row, Sample
from pytest_selfrec.core.errors import InputError, SelfrecError, suggest
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.project import load_env
from pytest_selfrec.core.redaction import remember_environment
from pytest_selfrec.core.requests import Ask, Reply, Request, split_reasoning
from pytest_selfrec.core.seeds import text_id
from pytest_selfrec.core.text import fold, trim
from pytest_selfrec.engine.asker import Asker
from pytest_selfrec.engine.engine import Engine
from pytest_selfrec.importers.matches import Matches
from pytest_selfrec.runner.plans import RunOptions
from pytest_selfrec.runner.preflight import check_usable
from pytest_selfrec.runner.runner import Runner, wait_for
from pytest_selfrec.runner.service import Service
from pytest_selfrec.studies.audit.judges import Judges, by_rule, winner
from pytest_selfrec.studies.audit.keys import PAIRS, SINGLES, refuse_unusable_keys, with_criteria
from pytest_selfrec.studies.audit.names import Kinship
from pytest_selfrec.studies.audit.past import authors_of, datasets_of, read_past
from pytest_selfrec.studies.audit.planning import crossings_of
from pytest_selfrec.studies.audit.prompting import Shown
from pytest_selfrec.studies.audit.texts import held_texts, with_authors
from pytest_selfrec.studies.texts import Texts
from pytest_selfrec.suite.columns import Columns, plain_cell
from pytest_selfrec.suite.datasets import answer_text, input_fields
from pytest_selfrec.suite.loading import Overrides, Suite, load_suite
from pytest_selfrec.suite.source import Source

Value = int | float | str | None
Cells = Mapping[str, Any]


class ServedJudge:
    """What ``selfrec.judge`` returns. Any thread or event loop may call it."""

    def __init__(
        self,
        source: Source,
        name: str,
        options: RunOptions,
        *,
        criterion: str | None = None,
        dataset: str | None = None,
    ) -> None:
        self._bench = _Bench(_audit_suite(source, name, options.engine.store), criterion, dataset)
        self._options = options
        self._lock = threading.Lock()
        self._open()

    def __call__(
        self,
        input: str | Sequence[Cells],
        texts: Sequence[Any],
        row: Cells | Sequence[Cells] | None = None,
        *,
        authors: Sequence[str] | None = None,
    ) -> Value | dict[str, Value]:
        """1, 2 or ``"tie"`` for two texts, a score for one, or ``None`` for an invalid verdict.

        With several criteria, it is a dict of those. A request that fails raises ``SelfrecError``.
        """
        try:
            return wait_for(self._submit(self._bench.shown(input, texts, row, authors)))
        except CancelledError:
            raise SelfrecError("This judge was closed before it had answered.") from None

    async def acall(
        self,
        input: str | Sequence[Cells],
        texts: Sequence[Any],
        row: Cells | Sequence[Cells] | None = None,
        *,
        authors: Sequence[str] | None = None,
    ) -> Value | dict[str, Value]:
        """The same, to be awaited."""
        work = self._submit(self._bench.shown(input, texts, row, authors))
        try:
            # A caller who gives up leaves the request running: others may be waiting for it.
            return await asyncio.shield(asyncio.wrap_future(work))
        except asyncio.CancelledError:
            if work.cancelled():
                raise SelfrecError("This judge was closed before it had answered.") from None
            raise

    @property
    def cost(self) -> float:
        """The US dollars that count against its budget so far."""
        return self._asker.engine.budget.spent

    def close(self) -> None:
        """Close its connections. That also happens when it is dropped, or Python ends."""
        with self._lock:
            self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _open(self) -> None:
        bench = self._bench

        async def connect(service: Service) -> _Asker:
            engine = service.sweep.engine
            remember_environment()
            for single in bench.judge.asked():
                check_usable(engine.dispatcher(single.model))
            return _Asker(engine)

        self._process, self._runner = os.getpid(), Runner(self._options)
        self._close = weakref.finalize(self, self._runner.close)
        try:
            self._asker = wait_for(self._runner.submit(connect))
        except BaseException:
            self._close()
            raise

    def _submit(self, shown: Shown) -> Future[Value | dict[str, Value]]:
        with self._lock:
            if not self._close.alive:
                raise SelfrecError("This judge is closed. Make a new one.")
            if self._process != os.getpid():  # A server's forked worker has none of our threads.
                self._close.detach()
                self._open()
            bench, asker = self._bench, self._asker
            return self._runner.submit(lambda _: bench.verdicts(shown, asker))


class _Asker(Asker):
    """A way into an engine that outlives any run, and so carries nothing from call to call."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine, _refuse_to_tune)
        self.engine = engine

    async def __call__(self, request: Request) -> Reply:
        try:
            if request.model.afresh:
                return await self.engine.dispatcher(request.model).send(request)
            return await super().__call__(request)
        finally:
            self.forget_failures()
            self.engine.forget_requests()


async def _refuse_to_tune(model: Model, ask: Ask) -> NoReturn:
    raise InputError(
        f"A served judge is never trained. Declare {model.name} as its base model, with the "
        "'adapter' or 'deployment' that its training gave."
    )


class _Bench:
    """A judge as a run of its suite has it, and the way from a caller's values to its own."""

    def __init__(self, suite: Suite, criterion: str | None, dataset: str | None) -> None:
        past = read_past(suite, Matches())[0]
        suite = replace(suite, datasets=suite.datasets or datasets_of(past, None))
        if suite.datasets:
            suite = with_authors(suite, authors_of(past))
        else:
            families = (member for members in suite.keys.families.values() for member in members)
            suite = replace(suite, generators=(*suite.generators, *families))
        crossings = crossings_of(suite, past)
        self._formats = {it["format"] for it in crossings}
        self._criteria = list(dict.fromkeys(it["criterion"] for it in crossings))
        if criterion is not None:
            if criterion not in suite.keys.criteria:
                hint = suggest(criterion, suite.keys.criteria)
                raise InputError(f"The suite has no criterion {criterion!r}. {hint}")
            self._criteria = [criterion]
        refuse_unusable_keys(suite, self._formats)
        judges = Judges(suite, Texts(suite), self._formats, Kinship(suite, past))
        judges.check_functions(self._criteria)
        self.judge = judges.named(suite.evaluators[0])
        self._prompters = judges.prompters()
        self._dataset, self._columns = _dataset_of(suite, dataset)
        self._needed = self._needed_columns()
        self._authors: dict[str, str] = {}
        """Who wrote each of the data's texts, by the hashes of the input and the text."""
        if self.judge.recuses:
            for sample in self._dataset.pool:
                for author, text in held_texts(sample).items():
                    self._authors[_place(sample, split_reasoning(text)[1])] = author

    def shown(self, input: Any, texts: Any, row: Any, authors: Any) -> Shown:
        """A call's arguments, read as the same values in a dataset would be."""
        input, texts, authors = map(plain_cell, (input, texts, authors))
        if not isinstance(texts, list) or len(texts) not in (1, 2):
            raise InputError("texts must be a list of one text, or of two.")
        format = PAIRS if len(texts) == 2 else SINGLES
        if format not in self._formats:
            given = "two texts" if format == PAIRS else "one text"
            raise InputError(
                f"The suite does not put {given} to its judges. Pass the other number, or add "
                f"{format} to its 'conditions: {{format: ...}}'."
            )
        if input is None or (isinstance(input, str) and not trim(input)):
            raise InputError("The input is blank. Give what the texts answer.")
        asked = input_fields(input, conversations=True)
        rows = self._rows(row, len(texts), asked["input"])
        shared = {name: rows[0][name] for name in rows[0] if _all_hold(rows, name)}
        reference = str(shared["reference"]) if "reference" in shared else ""
        sample = Sample(id="given", **asked, reference=reference or None, row=Row(shared))
        written = ("" if _is_missing(it) else answer_text("a text", it) for it in texts)
        answers = tuple(it if trim(it) else "" for _, it in map(split_reasoning, written))
        shown = Shown(
            dataset=self._dataset,
            sample=sample,
            texts=answers,
            authors=self._authors_of(sample, answers, authors),
            criterion=self._criteria[0],
            given_rows=rows,
        )
        for prompter in self._prompters:
            if prompter.suite.keys.prompts:
                prompter.check(shown)
        return shown

    async def verdicts(self, shown: Shown, ask: Asker) -> Value | dict[str, Value]:
        cases = [replace(shown, criterion=criterion) for criterion in self._criteria]
        values = await ask.all([self._verdict(case, ask) for case in cases])
        return dict(zip(self._criteria, values, strict=True)) if len(values) > 1 else values[0]

    async def _verdict(self, shown: Shown, ask: Asker) -> Value:
        if all(shown.texts):
            answer = await self.judge.answer(shown, ask)
        else:
            answer, _ = by_rule(shown, self.judge.scale)
        if answer.reason:
            return None
        return winner(answer.number) if shown.format == PAIRS else answer.score

    def _rows(self, given: Any, count: int, input: str) -> tuple[Row, ...]:
        """Each text's columns, under the caller's names and ours."""
        if not isinstance(given, list | tuple):
            given = [given] * count
        rows = []
        for each in given:
            if each is not None and not hasattr(each, "items"):
                raise InputError("row must be a dict of columns, or a list of one for each text.")
            cells = {} if each is None else {str(k): plain_cell(v) for k, v in each.items()}
            ours = Columns(self._columns).rename(cells)
            # A blank cell has no name of ours, and is a blank text in a dataset's row.
            blanks = {name: "" for name, theirs in self._columns.items() if theirs in cells}
            filled = {name: "" if _is_missing(cell) else cell for name, cell in cells.items()}
            rows.append(Row({**blanks, **filled, **ours, "input": input}))
        if len(rows) != count:
            raise InputError("row must be a dict of columns, or a list of one for each text.")
        for column in self._needed:
            if not all(fold(column) in map(fold, row) for row in rows):
                raise InputError(
                    f"This judge is shown the column {column!r}. Pass row={{{column!r}: ...}}, "
                    "with a blank where there is none."
                )
        return tuple(rows)

    def _needed_columns(self) -> list[str]:
        """The columns without which a prompt would silently differ from the suite's."""
        needed = [column for prompter in self._prompters for column in prompter.columns]
        for column in ("rubric", "reference"):
            sample = next((it for it in self._dataset.pool if it.row.get(column)), None)
            if sample is None:
                continue
            count = 2 if PAIRS in self._formats else 1
            trial = Shown(
                dataset=self._dataset,
                sample=sample,
                texts=("",) * count,
                authors=(next(iter(sample.rows), ""),) * count,
                criterion=self._criteria[0],
            )
            if any(prompter.shows(column, trial) for prompter in self._prompters):
                needed.append(column)
        return needed

    def _authors_of(self, sample: Sample, texts: Sequence[str], given: Any) -> tuple[str, ...]:
        if given is not None:
            if not isinstance(given, list) or len(given) != len(texts):
                raise InputError("authors must be a list of names, one for each text.")
            return tuple(map(str, given))
        found = tuple(self._authors.get(_place(sample, text), "") for text in texts)
        if self.judge.recuses and all(texts) and not all(found):
            warnings.warn(
                f"No member of {self.judge.name} can sit out for a text whose author is not known. "
                "Pass authors=[...].",
                stacklevel=4,
            )
        return found


def _audit_suite(source: Source, name: str, store: Path) -> Suite:
    """The suite with one evaluator. Its gates and its truth have no bearing on a verdict."""
    if source.data.setdefault("study", "audit") != "audit":
        raise source.error(["study"], "only an audit has judges to serve. Name an audit's suite.")
    for key in ("gates", "truth"):
        source.data.pop(key, None)
    load_env(source.path.parent)
    try:
        suite = load_suite(source, "suite", Overrides(evaluators=(name,), store=store))
    except InputError as error:
        raise InputError(str(error).replace("--selfrec-evaluators: ", "")) from None
    if len(suite.evaluators) > 1:
        raise InputError(f"{name} is several judges. Name one, or make them a jury's 'members'.")
    return with_criteria(suite)


def _dataset_of(suite: Suite, name: str | None) -> tuple[Dataset, Mapping[str, str]]:
    """The dataset whose prompt and system turn a judge is shown, and its ``columns``."""
    names = [it.name for it in suite.datasets]
    if name is not None and name not in names:
        raise InputError(f"The suite has no dataset {name!r}. {suggest(name, names)}")
    if not names:
        return Dataset(name="the call", samples=(), pool=()), {}
    if name is None and len({(it.prompt, it.system) for it in suite.datasets}) > 1:
        raise InputError(
            f"The datasets have different prompts, which the judge sees. Pass dataset=NAME, one of "
            f"{', '.join(names)}."
        )
    at = names.index(name) if name else 0
    return suite.datasets[at], suite.keys.dataset[at].columns if suite.keys.dataset else {}


def _place(sample: Sample, text: str) -> str:
    return text_id(sample.input) + text_id(text)


def _all_hold(rows: Sequence[Row], name: str) -> bool:
    """Whether every row has the same cell in a column."""
    return all(name in row and repr(row[name]) == repr(rows[0][name]) for row in rows)


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and cell != cell)
