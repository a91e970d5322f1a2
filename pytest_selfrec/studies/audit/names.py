"""Who is who in an audit: the judges and authors, whose texts are whose, and their families."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from pytest_selfrec.core.cases import Case, Cell
from pytest_selfrec.core.errors import suggest
from pytest_selfrec.core.samples import HUMAN
from pytest_selfrec.importers.logs import Judgment
from pytest_selfrec.suite.loading import Suite
from pytest_selfrec.suite.registry import identify, members_of


def namesake(name: str, among: Collection[str]) -> str | None:
    """The name itself, or the only one ``among`` that the registry knows as the same model."""
    if name in among:
        return name
    known = identify(name)
    same = [
        other
        for other in among
        if known and identify(other) == known and len(_dates(name) | _dates(other)) < 2
    ]
    return same[0] if len(same) == 1 else None


def _dates(name: str) -> set[str]:
    """What tells one snapshot of a model from another."""
    return set(re.findall(r"20\d{6}", re.sub("[-_]", "", name)))


class Kinship:
    """Each judge's own author and role, and all families. The suite's word goes before a log's."""

    def __init__(self, suite: Suite, past: Sequence[Judgment]) -> None:
        self.notes: list[str] = []
        self._suite = suite
        own = {each.evaluator: each.own for each in past}
        self.own = {
            name: self._own(name, own.get(name))
            for name in {**dict.fromkeys(suite.evaluators), **own}
        }
        self.truth = self._truth_among(past)
        logged = {each.evaluator: each.family for each in past if each.family}
        for each in past:
            logged.update(
                pair for pair in zip(each.sources, each.families, strict=False) if pair[1]
            )
        names = [*self.own, *suite.generators]
        self._families = {name: self._family(name) or logged.get(name, "") for name in names}
        self._assign_listed_families(names)
        for judge, author in self.own.items():
            family = self._families[judge] or self._families.get(author, "")
            self._families[judge] = family
            self._families[author] = self._families.get(author) or family

    def cells(self, case: Case) -> dict[str, Cell]:
        """The columns that say who a case's judge and authors are."""
        families = [self._families[author] for author in case.sources]
        return {
            "family": self._families[case.evaluator],
            "families": "|".join(families) * any(families),
            **({"role": "truth"} if case.evaluator in self.truth else {}),
        }

    def _truth_among(self, past: Sequence[Judgment]) -> set[str]:
        keys = self._suite.keys
        if "truth" not in keys.model_fields_set:
            return {keys.truth, *(each.evaluator for each in past if each.role == "truth")}
        judges = [*self.own, *members_of(keys.evaluators)]
        if keys.truth not in (*judges, HUMAN):
            message = f"no evaluator or past judge is called {keys.truth!r}. "
            raise self._suite.source.error(["truth"], message + suggest(keys.truth, judges))
        return {keys.truth}

    def _own(self, judge: str, logged: str | None) -> str:
        suite = self._suite
        if judge in suite.models and (stated := suite.models[judge].own):
            return namesake(stated, suite.generators) or stated
        if logged and logged != judge:
            return logged
        model_id = suite.models[judge].model if judge in suite.models else judge
        author = namesake(judge, suite.generators) or namesake(model_id, suite.generators) or judge
        if author != judge:
            self.notes.append(f"The texts of {author} count as {judge}'s own: it is that model.")
        return author

    def _family(self, name: str) -> str:
        model = self._suite.models.get(name)
        known = identify(model.model if model else name)
        return (model.family if model else None) or (known.family if known else None) or ""

    def _assign_listed_families(self, names: list[str]) -> None:
        suite = self._suite
        known = [*names, *suite.keys.models, *(suite.keys.generators or ()), *suite.sources()]
        assigned: dict[str, str] = {}
        for family, members in suite.keys.families.items():
            for name in members:
                if name not in known:
                    message = f"no judge or author is called {name!r}. {suggest(name, names)}"
                    raise suite.source.error(["families", family], message)
                if assigned.setdefault(name, family) != family:
                    message = f"{name} is in the family {assigned[name]} too. Keep it in one."
                    raise suite.source.error(["families", family], message)
        self._families.update(assigned)
