"""The suite that does what a self-rec-framework config did."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from pytest_selfrec.core.errors import suggest
from pytest_selfrec.importers.framework.conditions import completed
from pytest_selfrec.importers.framework.configs import Config
from pytest_selfrec.importers.framework.inputs import Subset, dataset_file
from pytest_selfrec.importers.framework.names import stored_name, temperature_suffix
from pytest_selfrec.suite.registry import members_of, registry_models

_TREATMENTS = ("caps", "typos")
_STRENGTHS = ("S1", "S2", "S3", "S4")


@dataclass(frozen=True, kw_only=True)
class Swaps:
    """What the user wants in place of the configs' own settings."""

    evaluators: tuple[str, ...] = ()
    generators: tuple[str, ...] = ()
    max_tokens: int | None = None


class SuiteDraft:
    """``keys`` are the suite's, ``notes`` its differences, and ``files`` the data that it reads."""

    def __init__(self, config: Config, subsets: Sequence[Subset], swaps: Swaps) -> None:
        self.config, self._swaps = config, swaps
        self.name = config.experiment()
        self.notes: list[str] = []
        self.files: list[tuple[Subset, str]] = []
        written = config.number("generator_temperature" if config.is_experiment else "temperature")
        self._suffix = temperature_suffix(written)
        self._chosen = self._choose(subsets)
        evaluators, generators = self._models()
        self._judges = members_of(evaluators)
        self._authors = [*self._judges, *members_of(generators)]
        keys = {
            "manual": True,
            "dataset": self._datasets(),
            "models": self._efforts(),
            "evaluators": evaluators,
            "generators": generators if generators != evaluators else None,
            "conditions": self._conditions() if config.is_experiment else None,
            "generation": self._generation(written),
            "judging": self._judging() if config.is_experiment else None,
            "seed": self._seed(),
        }
        self.keys = {key: value for key, value in keys.items() if value}
        self._note_models()
        self.notes += config.left_out()

    def share_generation(self, drafts: Iterable[SuiteDraft]) -> None:
        """Take the settings of the generation config for this temperature, if there is one."""
        if self.config.is_experiment:
            like = [d for d in drafts if d.config.is_generation and d._suffix == self._suffix]
            if len(like) == 1:
                self.keys["generation"] = like[0].keys["generation"]

    def _choose(self, subsets: Sequence[Subset]) -> list[Subset]:
        config = self.config
        self._wanted = config.names("datasets") or config.names("eval_dataset")
        self._parts = config.names("dataset_subsets") or config.names("eval_subset")
        chosen = [
            subset
            for subset in subsets
            if subset.dataset in (self._wanted or [subset.dataset])
            and subset.name in (self._parts or [subset.name])
        ]
        missing = [name for name in self._wanted if name not in {s.dataset for s in chosen}]
        missing += [name for name in self._parts if name not in {s.name for s in chosen}]
        if not chosen:
            self.notes.append(
                "Its data was not found, so `dataset` names files that may not exist yet. "
                "Import it together with its data/input folder."
            )
        elif missing:
            self.notes.append(
                f"Left out, as their data was not imported: {', '.join(missing)}. "
                "`selfrec data` fetches hub datasets."
            )
        return chosen

    def _models(self) -> tuple[list[str], list[str]]:
        config, swaps = self.config, self._swaps
        listed, rivals = config.models("model_names"), config.models("generator_models")
        evaluators = list(swaps.evaluators) or listed
        if not evaluators:
            self.notes.append("It names no models. Add `evaluators`, or use --selfrec-evaluators.")
        treatments = self._treatments()
        if swaps.generators:
            return evaluators, list(swaps.generators)
        if treatments and config.is_experiment:
            return evaluators, treatments
        return evaluators, [*(rivals if rivals and rivals != listed else evaluators), *treatments]

    def _treatments(self) -> list[str]:
        config = self.config
        listed = config.raw("treatments") or {}
        if not isinstance(listed, dict):
            raise config.error("treatments", "write the treatments as `caps: [S1, S2]`.")
        names = [
            f"{kind}-{strength.upper()}"
            for kind, strengths in listed.items()
            for strength in (config.names("treatments", strengths) if strengths else ())
        ]
        known = [f"{kind}-{strength}" for kind, strength in product(_TREATMENTS, _STRENGTHS)]
        for name in names:
            if name not in known:
                raise config.error("treatments", f"unknown treatment. {suggest(name, known)}")
        kind = config.text("treatment_type") or "other_models"
        if kind in _TREATMENTS:
            stored = {author.treatment for subset in self._chosen for author in subset.authors}
            of_kind = [name for name in known if name.startswith(kind)]
            names = [name for name in of_kind if name in stored] or of_kind
        elif kind != "other_models":
            hint = suggest(kind, ["other_models", *_TREATMENTS])
            raise config.error("treatment_type", f"treatment_type cannot be {kind!r}. {hint}")
        if names:
            self.notes.append(f"{', '.join(names)}: the edits are drawn again, at the same rates.")
        return names

    def _datasets(self) -> list[dict[str, Any]]:
        if not self._chosen:
            pairs = product(self._wanted or ["DATASET"], self._parts or ["SUBSET"])
            return [{"path": dataset_file(name, part, "")} for name, part in pairs]
        names = [subset.dataset for subset in self._chosen]
        if len(set(names)) < len(names):
            self.notes.append("Subsets of one dataset are reported apart, not pooled.")
        entries = []
        for subset in self._chosen:
            suffix = self._suffix if self._suffix in subset.temperatures() else ""
            self.files.append((subset, suffix))
            alone = names.count(subset.dataset) == 1
            entry: dict[str, Any] = {
                "path": subset.file(suffix),
                "name": subset.dataset if alone else f"{subset.dataset}-{subset.name}",
            }
            columns = self._borrowed(subset, suffix)
            entries.append({**entry, "columns": columns} if columns else entry)
        return entries

    def _borrowed(self, subset: Subset, suffix: str) -> dict[str, str]:
        """Columns for the models whose texts were kept under another name."""
        sources, columns = subset.sources(suffix), {}
        for name in self._authors:
            kept = _kept_as(name)
            if name not in sources and kept in sources and sources[kept].outputs:
                columns[f"outputs.{name}"] = f"outputs.{kept}"
                if sources[kept].traces:
                    columns[f"traces.{name}"] = f"traces.{kept}"
        return columns

    def _efforts(self) -> dict[str, dict[str, str]]:
        """It went only to OpenAI's thinking models, and was ``high`` unless given."""
        models = registry_models()
        given = self.config.text("reasoning_effort")
        takers = [
            name
            for name in self._judges
            if name in models and models[name].thinking and models[name].provider == "openai"
        ]
        if given and not takers:
            self.notes.append(f"reasoning_effort: {given} is not carried over: no judge takes it.")
        return {name: {"reasoning_effort": given or "high"} for name in takers}

    def _conditions(self) -> dict[str, str]:
        given = self.config.conditions()
        levels = completed(given, self._judges)
        if levels["reasoning"] == "Rsn-Inst":
            self.notes.append("reasoning is Rsn-Inst, so that -thinking judges still think.")
        elif not self._judges and levels["reasoning"] == "DR":
            self.notes.append(
                "For -thinking judges write `reasoning: Rsn-Inst`: DR stops thinking."
            )
        if "output" not in given and levels["reasoning"] == "Rsn-Inst" and levels["output"] == "FA":
            self.notes.append("output is FA for every judge; there it could differ by judge.")
        if "examples" in levels:
            self.notes.append("The in-context examples are drawn again, so they differ.")
        return levels

    def _generation(self, temperature: float | None) -> dict[str, float]:
        settings = {"temperature": 1.0 if temperature is None else temperature}
        if not self.config.is_experiment:
            return settings | self._caps()
        return settings | ({"max_tokens": self._swaps.max_tokens} if self._swaps.max_tokens else {})

    def _judging(self) -> dict[str, float]:
        temperature = self.config.number("temperature")
        self.notes.append(
            f"Judges run at temperature {temperature or 0:g}. self-rec-framework sent them none, "
            "so they ran at their provider's default."
        )
        return ({} if temperature is None else {"temperature": temperature}) | self._caps()

    def _caps(self) -> dict[str, float]:
        caps: dict[str, float] = {}
        for key, ours in (
            ("max_tokens", "max_tokens"),
            ("max_final_answer_tokens", "max_tokens"),
            ("max_thinking_tokens", "thinking_tokens"),
        ):
            if (self.config.text(key) or "").lower() == "max":
                self.notes.append(f"{key}: max is not carried over: `{ours}` takes a number.")
            elif cap := self.config.whole(key):
                caps[ours] = cap
        if self._swaps.max_tokens:
            caps["max_tokens"] = self._swaps.max_tokens
        elif "max_tokens" not in caps:
            self.notes.append("Replies are capped at 1,024 tokens until `max_tokens` is set.")
        return caps

    def _seed(self) -> int | None:
        seed, for_examples = self.config.whole("seed"), self.config.whole("icl_seed")
        if None not in (seed, for_examples) and seed != for_examples:
            self.notes.append(f"seed: {seed} is not carried over: icl_seed seeds every draw.")
        return seed if for_examples is None else for_examples

    def _note_models(self) -> None:
        stored = [subset.sources(suffix) for subset, suffix in self.files]
        names = [name for name in dict.fromkeys(self._authors) if name[:-3] not in _TREATMENTS]
        lacking = [
            name for name in names if not all({name, _kept_as(name)} & set(held) for held in stored)
        ]
        unknown = [
            name
            for name in names
            if name not in registry_models() and (name in self._judges or name in lacking)
        ]
        if unknown:
            self.notes.append(
                f"Not in the registry: {', '.join(unknown)}. Add each under `models`."
            )
        if lacking and self.config.is_experiment:
            self.notes.append(
                f"Texts will be generated where none is stored: {', '.join(lacking)}."
            )


def _kept_as(name: str) -> str:
    model = registry_models().get(name)
    return stored_name(model.own if model and model.own else name)
