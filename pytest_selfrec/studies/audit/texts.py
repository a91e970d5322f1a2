"""Whose texts an audit judges: those that the data holds, and those that models are to write."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.errors import suggest
from pytest_selfrec.core.requests import Ask
from pytest_selfrec.core.samples import HUMAN, Dataset, Sample
from pytest_selfrec.core.text import fold
from pytest_selfrec.studies.audit.keys import is_function
from pytest_selfrec.studies.audit.names import namesake
from pytest_selfrec.studies.texts import Text, Texts
from pytest_selfrec.suite.loading import Suite
from pytest_selfrec.suite.registry import members_of

_LIKE_TEXTS = {"output", "response", "completion", "model"}


class AuditTexts(Texts):
    """An author whom the data knows is never asked to fill a gap in it: that text is left out."""

    def __init__(self, suite: Suite) -> None:
        super().__init__(suite)
        self._ready = set(_ready_made(suite))

    async def one(self, dataset: Dataset, sample: Sample, source: str, own: str, ask: Ask) -> Text:
        """A log's empty text is judged too: to drop it would hide its author's worst answer."""
        if source in sample.outputs and (text := self._ready_made(sample, source)):
            return text
        return await super().one(dataset, sample, source, own, ask)

    def writers(self) -> list[str]:
        return [name for name in self._suite.generators if name not in self._ready]

    def authors(self, sample: Sample) -> list[str]:
        """The generators who have, or will write, a text for the sample."""
        held = {*sample.outputs, *[HUMAN] * bool(sample.reference)}
        return [name for name in self._suite.generators if name in held or name not in self._ready]

    def notes(self) -> list[str]:
        notes = []
        for dataset in self._suite.datasets:
            held = [set(self.authors(sample)) for sample in dataset.samples]
            gaps = {name: sum(name not in each for each in held) for name in self._suite.generators}
            if listed := ", ".join(f"{count:,} by {name}" for name, count in gaps.items() if count):
                notes.append(f"Texts that {dataset.name} lacks are left out: {listed}.")
        return notes


def with_authors(suite: Suite, logged: Collection[str]) -> Suite:
    """The suite with its generators checked. By default they are the data's, else the judges."""
    error, ready = suite.source.error, _ready_made(suite)
    writers = [name for name, model in suite.models.items() if not is_function(model)]
    known = [*ready, *(name for name in suite.keys.models if name in writers), *writers]
    for index, name in enumerate(suite.generators):
        if name not in known:
            raise error(["generators", index], _no_texts(suite, name, known))
    for name, entry in suite.keys.models.items():
        if entry.own and entry.own not in (*known, *logged) and not namesake(entry.own, ready):
            raise error(["models", name, "own"], _no_texts(suite, entry.own, known))
    if not suite.generators and not _outputs(suite):
        _refuse_unread_texts(suite)
    judges = (*members_of(suite.keys.evaluators), *suite.evaluators)
    own = dict.fromkeys(suite.own(name) for name in judges if name in suite.models)
    authors = suite.generators or _outputs(suite) or tuple(name for name in own if name in known)
    if ALL in authors:
        raise error(["generators"], f"{ALL!r} names the row that spans all authors. Rename it.")
    return replace(suite, generators=authors)


def _refuse_unread_texts(suite: Suite) -> None:
    """The judges are about to be paid for texts, though the data seems to hold its own."""
    for dataset in suite.datasets:
        columns = {fold(name) for name in dataset.pool[0].extra}
        repeats = len({sample.input for sample in dataset.pool}) < len(dataset.pool)
        if columns & _LIKE_TEXTS or (columns and repeats):
            message = (
                f"{dataset.name} seems to hold texts, but none was read. Name their columns: "
                "`columns: {author: NAME, output: NAME}`, or `columns: {outputs.AUTHOR: NAME}`. "
                "If models are to write the texts, list them under 'generators'."
            )
            raise suite.source.error(["dataset"], message)


def _outputs(suite: Suite) -> tuple[str, ...]:
    samples = (sample for dataset in suite.datasets for sample in dataset.pool)
    return tuple(dict.fromkeys(name for sample in samples for name in sample.outputs))


def _ready_made(suite: Suite) -> list[str]:
    """The authors of whom the datasets hold a text."""
    references = any(sample.reference for dataset in suite.datasets for sample in dataset.pool)
    return list(dict.fromkeys([*_outputs(suite), *[HUMAN] * references]))


def _no_texts(suite: Suite, name: str, known: Sequence[str]) -> str:
    if name in suite.extensions("treatment"):
        return f"{name} is a treatment, which an audit does not apply. Put its texts in the data."
    if name in suite.models:
        return f"{name} is a function, and the data has no text by it. Name an author."
    hint = suggest(name, _outputs(suite) or known)
    return f"the data has no text by {name!r}, and no model has that name. {hint}"
