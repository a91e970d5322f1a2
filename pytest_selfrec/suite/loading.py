"""From a suite's keys to a checked, frozen ``Suite``."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from pytest_selfrec.core.cases import HUMAN, Dataset, Gate
from pytest_selfrec.core.errors import InputError, suggest
from pytest_selfrec.core.extensions import DEFAULT_STUDY, Kind, Plugin, extensions, load_plugin
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.project import default_store
from pytest_selfrec.core.requests import Settings
from pytest_selfrec.core.text import normal_name, plural
from pytest_selfrec.suite.datasets import load_dataset
from pytest_selfrec.suite.models import members_of, registry_models, registry_sets, resolve_models
from pytest_selfrec.suite.schema import DatasetKeys, GateKeys, Keys, Many, SuiteKeys
from pytest_selfrec.suite.source import KeyPath, Source
from pytest_selfrec.suite.spellings import (
    Spellings,
    authors_in,
    check_defined_once,
    respelt,
    spelt_like,
)

_TEMPLATE_SUFFIXES = (".j2", ".jinja", ".jinja2", ".txt", ".md")


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """What the command line changes in every suite."""

    evaluators: tuple[str, ...] = ()
    generators: tuple[str, ...] = ()
    limit: int | None = None
    refresh: tuple[str, ...] = ()
    """The models that are to be asked again, whatever they have answered before."""
    dry_run: bool = False
    store: Path | None = None
    """Where hub data is kept, if not in the project's own store."""
    fetches: bool = True
    """Whether hub data that the store lacks is fetched."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Suite:
    """A suite whose names are resolved and whose datasets are read."""

    name: str
    source: Source
    keys: Any
    """The checked keys, as an instance of the study's ``Keys``."""
    models: Mapping[str, Model]
    judges: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The evaluators that are no model, such as a jury, each with the models that it asks."""
    datasets: tuple[Dataset, ...]
    training: Mapping[str, tuple[Dataset, ...]]
    """Each tuned model's training samples."""
    evaluators: tuple[str, ...]
    generators: tuple[str, ...]
    bystanders: tuple[str, ...]
    generation: Settings
    judging: Settings
    gates: tuple[Gate, ...]
    replay: Path | None
    limit: int | None
    """The command line's limit, which the datasets already obey."""
    plugins: tuple[Plugin, ...] = ()
    refresh: tuple[str, ...] = ()
    """The judges that the command line wants asked again, and the models behind them."""
    dry_run: bool = False
    """Whether stand-ins take the place of the replies that are not stored."""
    lender: Suite | None = None
    """The suite under ``models_from``. Its models and their training samples are this one's too."""

    def extensions(self, kind: Kind) -> Mapping[str, Any]:
        """The installed extensions of a kind, with those of this suite's own plugins."""
        return extensions(kind, self.plugins)

    @property
    def notes(self) -> list[str]:
        """What a run should say about how the suite's files were read."""
        datasets = chain(self.datasets, *self.training.values())
        return list(dict.fromkeys(chain(self.source.notes, *(d.notes for d in datasets))))

    def own(self, name: str) -> str:
        """The source whose texts count as a model's."""
        return name if name in self.judges else self.models[name].own or name

    def models_behind(self, name: str) -> tuple[str, ...]:
        """The names of the models that an evaluator asks."""
        return self.judges.get(name, (name,))

    def sources(self) -> list[str]:
        """Every name that can stand for the author of a text."""
        datasets = chain(self.datasets, *self.training.values())
        samples = [sample for dataset in datasets for sample in dataset.pool]
        ready = dict.fromkeys(name for sample in samples for name in sample.outputs)
        human = [HUMAN] if any(sample.reference for sample in samples) else []
        return [*self.keys.models, *ready, *human, *self.extensions("treatment"), *self.models]

    def check_source(self, keys: KeyPath, name: str) -> None:
        """Raise unless ``name``, written at ``keys``, can stand for the author of a text."""
        if name not in self.models and name not in (known := self.sources()):
            raise self.source.error(keys, _unknown(name, known))


class _Preamble(Keys):
    """The keys that decide how the others are read."""

    study: str = DEFAULT_STUDY
    plugins: Many[str] = ()
    manual: bool = False
    replay: str | None = None


def _preamble(source: Source) -> _Preamble:
    given = {key: value for key, value in source.data.items() if key in _Preamble.model_fields}
    return source.validate(_Preamble, given)


def runs_unnamed(source: Source, *, offline: bool) -> bool:
    """Whether the suite runs when only its folder is named."""
    preamble = _preamble(source)
    return not preamble.manual or (offline and preamble.replay is not None)


def load_suite(source: Source, name: str, overrides: Overrides) -> Suite:
    preamble = _preamble(source)
    plugins = tuple(
        load_plugin(source.file(["plugins", index], written))
        for index, written in enumerate(preamble.plugins)
    )
    studies = extensions("study", plugins)
    if preamble.study not in studies:
        hint = suggest(preamble.study, studies)
        raise source.error(["study"], f"unknown study {preamble.study!r}. {hint}")
    keys: SuiteKeys = source.validate(studies[preamble.study].Keys, source.data)
    defined = {"models": keys.models, "criteria": getattr(keys, "criteria", {})}
    for key, names in defined.items():
        check_defined_once(source, key, names)
    lender = _lender(source, keys, overrides)
    lent = {name: lender.models[name] for name in lender.keys.models} if lender else {}
    known = [*lent, *chain(*defined.values()), *registry_models()]
    keys = respelt(keys, known)
    models = resolve_models(source, keys.models, plugins) | lent
    judges = keys.models_of_judges(source, models)
    check_defined_once(source, "judges", [*keys.models, *judges])
    keys = respelt(keys, [*known, *judges])
    refresh = (it for name in overrides.refresh for it in (name, *judges.get(name, ())))
    named = [*models, *(keys.generators or ())]
    if keys.conversations_in_text:
        entries = tuple(
            entry.model_copy(update={"conversations": entry.conversations is not False})
            for entry in keys.dataset
        )
        keys = keys.model_copy(update={"dataset": entries})
    training = {
        model: _as_files(
            source, ["models", model, "train"], _like(keys.dataset, it.train), overrides
        )
        for model, it in keys.models.items()
        if it.train
    }
    files = _as_files(source, ["dataset"], keys.dataset, overrides)
    keys = keys.model_copy(update={"dataset": files})
    datasets = load_datasets(source, ["dataset"], keys.dataset, named, overrides.limit)
    entries_as_typed = keys.models
    keys = respelt(keys, [*known, *named, *authors_in(datasets), *(it.name for it in datasets)])
    if keys.models != entries_as_typed:
        models = resolve_models(source, keys.models, plugins) | lent
    trained = {}
    for model, entries in training.items():
        loaded = zip(entries, _load_training(source, model, entries, named), strict=True)
        judged = list(zip(keys.dataset, datasets, strict=True))
        trained[model] = tuple(_kept_apart(entry, dataset, judged) for entry, dataset in loaded)
    suite = Suite(
        name=name,
        source=source,
        keys=keys,
        models=models,
        judges=judges,
        datasets=datasets,
        training=lender.training if lender else trained,
        evaluators=(),
        generators=(),
        bystanders=(),
        generation=Settings(**keys.generation.model_dump(), seed=keys.seed),
        judging=Settings(**keys.judging.model_dump(), seed=keys.seed),
        gates=tuple(_gate(source, index, gate) for index, gate in enumerate(keys.gates)),
        replay=source.resolve(["replay"], keys.replay) if keys.replay else None,
        limit=overrides.limit,
        plugins=plugins,
        refresh=tuple(dict.fromkeys(refresh)),
        dry_run=overrides.dry_run,
        lender=lender,
    )
    return _with_names(suite, overrides)


def _lender(source: Source, keys: SuiteKeys, overrides: Overrides) -> Suite | None:
    """The suite under ``models_from``, as its file has it: no flag changes what it trains."""
    if (written := getattr(keys, "models_from", None)) is None:
        return None
    other = Source(source.file(["models_from"], written))
    if (study := _preamble(other).study) != DEFAULT_STUDY:
        message = f"{other.path.name} has 'study: {study}'. Name a {DEFAULT_STUDY} suite."
        raise source.error(["models_from"], message)
    unflagged = replace(overrides, evaluators=(), generators=(), limit=None, refresh=())
    lender = load_suite(other, other.path.stem, unflagged)
    source.paths |= other.paths
    taken = set(map(normal_name, lender.models))
    for name, entry in keys.models.items():
        if normal_name(name) in taken:
            message = f"{other.path.name} knows a model by this name. Rename it, or move it there."
            raise source.error(["models", name], message)
        if entry.base or entry.recipe or entry.train:
            message = f"the tuned models come from {other.path.name}. Move this one there."
            raise source.error(["models", name], message)
    return lender


def _gate(source: Source, index: int, keys: GateKeys) -> Gate:
    fields = keys.model_dump(exclude={"baseline"})
    if keys.baseline is not None:
        fields["baseline"] = source.resolve(["gates", index, "baseline"], keys.baseline)
    return Gate(**fields)


def _like(judged: Sequence[DatasetKeys], training: Sequence[DatasetKeys]) -> list[DatasetKeys]:
    """The training entries, each with the defaults of a judged entry for the same data."""
    shared = {"columns", "prompt", "system", "conversations", "encoding", "source"}
    shared |= {"revision", "shuffle"}
    by_data = {_data_of(entry): entry for entry in reversed(judged)}
    return [
        entry.model_copy(
            update=by_data.get(_data_of(entry), entry).model_dump(
                include=shared - entry.model_fields_set
            )
        )
        for entry in training
    ]


def _data_of(entry: DatasetKeys) -> tuple[str | None, ...]:
    """What two entries share if they take their rows from the same data."""
    if entry.hub:
        from pytest_selfrec.suite.catalogue import catalogued

        return catalogued(entry.hub) or entry.hub, entry.config, entry.split
    return (os.path.normpath(entry.path),)


def _as_files(
    source: Source, at: KeyPath, entries: Sequence[DatasetKeys], overrides: Overrides
) -> tuple[DatasetKeys, ...]:
    """The entries, in which each hub dataset has the path of its file in the store."""
    if not any(entry.hub for entry in entries):
        return tuple(entries)
    from pytest_selfrec.suite.hub_cache import HubCache

    cache = HubCache(overrides.store or default_store(Path.cwd()), overrides.fetches)
    files = []
    for index, entry in enumerate(entries):
        try:
            files.append(cache.as_file(entry) if entry.hub else entry)
        except InputError as error:
            raise type(error)(str(source.error([*at, index], str(error)))) from None
    return tuple(files)


def _load_training(
    source: Source, model: str, entries: Sequence[DatasetKeys], models: Collection[str]
) -> tuple[Dataset, ...]:
    """A tuned model's samples. Their number is a setting of the experiment, so it must be met."""
    at = ["models", model, "train"]
    datasets = load_datasets(source, at, entries, models)
    for index, (entry, dataset) in enumerate(zip(entries, datasets, strict=True)):
        if not entry.hub and entry.limit and len(dataset.samples) < entry.limit:
            message = (
                f"{dataset.name} has {plural(len(dataset.pool), 'sample')}, and this needs "
                f"{entry.offset + entry.limit:,}. Add some, or lower the limit."
            )
            raise source.error([*at, index, "limit"], message)
    return datasets


def _kept_apart(
    entry: DatasetKeys, training: Dataset, judged: Sequence[tuple[DatasetKeys, Dataset]]
) -> Dataset:
    """Training rows from the hub, less those whose input another judged hub dataset has too.

    No offset could keep those apart. Whole pools count, so that no limit changes a training.
    """
    repeated = {
        sample.input_words
        for other, dataset in judged
        if entry.hub and other.hub and _data_of(other) != _data_of(entry)
        for sample in dataset.pool
    }
    kept = tuple(it for it in training.samples if it.input_words not in repeated)
    if not (lost := len(training.samples) - len(kept)) or not kept:
        return training
    note = f"{training.name}: left out {plural(lost, 'training row')} that another dataset has too."
    return replace(training, samples=kept, notes=(*training.notes, note))


def load_datasets(
    source: Source,
    at: KeyPath,
    entries: Sequence[DatasetKeys],
    models: Collection[str],
    limit: int | None = None,
) -> tuple[Dataset, ...]:
    """Read the dataset entries that stand at ``at``, keeping at most ``limit`` rows of each."""
    datasets: dict[str, Dataset] = {}
    for index, entry in enumerate(entries):
        prompt = entry.prompt
        if prompt and prompt.endswith(_TEMPLATE_SUFFIXES) and not set(prompt) & set("{\n"):
            prompt = source.read([*at, index, "prompt"], prompt)
        frame = source.frames.get(entry.path)
        dataset = load_dataset(
            source.file([*at, index, "path"], entry.path) if frame is None else Path(entry.path),
            frame=frame,
            name=entry.name,
            columns=entry.columns,
            offset=entry.offset,
            limit=min(filter(None, [entry.limit, limit]), default=None),
            prompt=prompt,
            system=entry.system,
            sources=models,
            encoding=entry.encoding,
            conversations=bool(entry.conversations),
        )
        dataset = spelt_like(_as_described(dataset, entry), datasets.values())
        if datasets.setdefault(dataset.name, dataset) is not dataset:
            message = f"two datasets are called {dataset.name!r}. Give one of them a 'name'."
            raise source.error([*at, index], message)
    return tuple(datasets.values())


def _as_described(dataset: Dataset, entry: DatasetKeys) -> Dataset:
    """The dataset with its entry's credit, and a note of the hub's rows that it lacks."""
    credit, notes = entry.source or dataset.credit, dataset.notes
    if entry.hub and entry.limit:
        credit = " ".join(filter(None, [entry.source, dataset.credit]))
        if entry.offset:
            credit += f" The first {entry.offset:,} of these are skipped."
        asked = entry.offset + entry.limit
        if repeated := asked - len(dataset.pool):
            left_out = f"left out {plural(repeated, 'row')} of {asked:,}"
            notes += (f"{dataset.name}: {left_out}, whose input repeats an earlier one.",)
    return replace(dataset, credit=credit, notes=notes)


def _with_names(suite: Suite, overrides: Overrides) -> Suite:
    keys, sources = suite.keys, suite.sources()
    models = [*keys.models, *suite.judges, *suite.models]
    spellings = Spellings([*sources, *suite.judges, *authors_in(suite.datasets)])
    for name, entry in keys.models.items():
        if entry.own and not keys.open_authors:
            suite.check_source(["models", name, "own"], entry.own)

    def expand(key: str, known: list[str], flagged: tuple[str, ...] = ()) -> tuple[str, ...]:
        names: list[str] = []
        for index, name in enumerate(spellings.all(flagged) or getattr(keys, key) or ()):
            members = members_of([name])
            unchecked = key == "generators" and keys.open_authors and not name.startswith("set:")
            if members == (name,) and name not in known and not unchecked:
                message = _unknown(name, known)
                if flagged:
                    raise InputError(f"{suite.source.path}: --selfrec-{key}: {message}")
                raise suite.source.error([key, index], message)
            names += members
        return tuple(dict.fromkeys(names))

    evaluators = expand("evaluators", models, overrides.evaluators)
    if not evaluators:
        raise suite.source.error(["evaluators"], "no model judges. List at least one here.")
    generators = expand("generators", sources, overrides.generators)
    if not generators and not keys.open_authors:
        # One evaluator picked by a flag still meets those that the suite lists.
        rivals = evaluators if len(evaluators) > 1 else (*evaluators, *expand("evaluators", models))
        generators = tuple(dict.fromkeys(map(suite.own, rivals)))
    bystanders = expand("bystanders", models)
    return replace(suite, evaluators=evaluators, generators=generators, bystanders=bystanders)


def _unknown(name: str, known: Sequence[str]) -> str:
    if name.startswith("set:"):
        return f"unknown set {name!r}. {suggest(name, [f'set:{s}' for s in registry_sets()])}"
    if name == HUMAN:
        return f"{HUMAN!r} needs a dataset with a 'reference' column, and cannot judge."
    return (
        f"unknown model {name!r}. {suggest(name, known)} "
        "Add it under 'models', or see the registry with 'selfrec models'."
    )
