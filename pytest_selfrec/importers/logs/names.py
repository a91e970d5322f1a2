"""Who is who: the spellings of one model, each judge's own author, the families and the truth."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from pytest_selfrec.core.errors import InputError, suggest
from pytest_selfrec.importers.logs.judgments import Judgment, Naming
from pytest_selfrec.suite.registry import identify

_VERSION = re.compile(r"20\d\d[-_]?\d\d[-_]?\d\d|v\d+:\d+$")
_PUNCTUATION = re.compile(r"(?<!\d)[\W_]+|[\W_]+(?!\d)")


class _Identity(NamedTuple):
    """What a name says of a model, however it is spelt."""

    model: str
    version: str
    thinking: bool


def settle_names(judgments: list[Judgment], naming: Naming, notes: list[str]) -> list[Judgment]:
    """Fill in ``own``, ``family``, ``families`` and ``role``, and note every match that is made."""
    judges = _spellings(judgments, lambda it: (it.evaluator,), "judge", notes)
    authors = _spellings(judgments, lambda it: it.sources, "author", notes)
    for name in authors:
        if "|" in name:
            raise InputError(f"the author {name!r} has a | in its name. Rename it in the file.")
    if naming.strict:
        _check(naming, judges, authors)
    roles = _roles(judgments, judges, naming.truth)
    models = {judges[it.evaluator]: it.model or judges[it.evaluator] for it in judgments}
    models = {judge: model for judge, model in models.items() if roles[judge] != "truth"}
    chosen = {judges.get(judge): _respelt(own, authors) for judge, own in naming.own.items()}
    stated, shown_authors = _stated_owns(judgments, judges, authors), set(authors.values())
    owns = {
        judge: chosen.get(judge) or stated.get(judge) or _own(judge, model, shown_authors, notes)
        for judge, model in models.items()
    }
    families = _families(judgments, naming, judges | authors, models, owns, notes)

    @cache
    def shown(sources: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        names = tuple(authors[name] for name in sources)
        return names, tuple(families.get(name, "") for name in names)

    def settled(it: Judgment) -> Judgment:
        judge, (sources, kin) = judges[it.evaluator], shown(it.sources)
        return it._replace(
            evaluator=judge,
            sources=sources,
            own=owns.get(judge, judge),
            family=families.get(judge, ""),
            families=kin,
            role=roles[judge],
        )

    return list(map(settled, judgments))


@cache
def _identity(name: str) -> _Identity:
    known = identify(name)
    model = _PUNCTUATION.sub("", known.model if known else name).casefold()
    version = re.sub(r"\D", "", found[0]) if (found := _VERSION.search(name)) else ""
    return _Identity(re.sub(r"[\W_]", "-", model), version, "thinking" in name.lower())


def _spellings(
    judgments: list[Judgment],
    names_of: Callable[[Judgment], tuple[str, ...]],
    kind: str,
    notes: list[str],
) -> dict[str, str]:
    """Map each name to the first spelling of its model.

    Names stay apart if they give two versions, or if one file has both on one sample.
    """
    places = defaultdict(set)
    for it in judgments:
        for name in names_of(it):
            places[name].add((it.origin, it.dataset, it.sample))
    alike = defaultdict(list)
    for name in places:
        key = _identity(name)._replace(version="") if identify(name) else name.casefold()
        alike[key].append(name)
    spelt = {name: name for name in places}
    for names in (names for names in alike.values() if len(names) > 1):
        versions = {_identity(name).version for name in names} - {""}
        groups = defaultdict(list)
        for name in names:
            groups[_identity(name).version if len(versions) > 1 else ""].append(name)
        for group in groups.values():
            seen = [places[name] for name in group]
            if len(group) > 1 and sum(map(len, seen)) == len(set().union(*seen)):
                spelt |= dict.fromkeys(group, group[0])
                notes.append(f"Matched as one {kind}, shown as the first: {', '.join(group)}.")
        if len(apart := dict.fromkeys(spelt[name] for name in names)) > 1:
            why = "may be different versions" if len(groups) > 1 else "occur side by side"
            notes.append(f"Kept as separate {kind}s, since they {why}: {', '.join(apart)}.")
    return spelt


def _respelt(own: str, authors: Mapping[str, str]) -> str:
    return "|".join(dict.fromkeys(authors.get(name, name) for name in own.split("|")))


def _check(naming: Naming, judges: Collection[str], authors: Collection[str]) -> None:
    wanted = [(f"--truth {naming.truth}", naming.truth, "judge", judges)]
    for judge, own in naming.own.items():
        wanted += [(f"--own {judge}", judge, "judge", judges)]
        wanted += [(f"--own {judge}={it}", it, "author", authors) for it in own.split("|")]
    for family, members in naming.families.items():
        wanted += [(f"--family {family}", it, "model", [*judges, *authors]) for it in members]
    for option, name, kind, known in wanted:
        if name is not None and name not in known:
            raise InputError(f"{option}: there is no {kind} {name!r}. {suggest(name, known)}")
    if naming.truth in naming.own:
        raise InputError(f"--own {naming.truth}: the truth is not audited. Leave one option out.")


def _roles(
    judgments: list[Judgment], judges: Mapping[str, str], truth: str | None
) -> dict[str, str]:
    """The truth is the judge that the user names, else those that a table marks, else ``human``."""
    if truth:
        true = {judges.get(truth, truth)}
    else:
        true = {judges[it.evaluator] for it in judgments if it.role == "truth"}
        true = true or {it.evaluator for it in judgments if not it.role} & {"human"}
    return {judge: "truth" if judge in true else "evaluator" for judge in judges.values()}


def _stated_owns(
    judgments: list[Judgment], judges: Mapping[str, str], authors: Mapping[str, str]
) -> dict[str, str]:
    """The own authors that tables state."""
    owns: dict[str, str] = {}
    for judge, own in sorted({(it.evaluator, it.own) for it in judgments}):
        if own not in ("", judge):
            own = _respelt(own, authors)
            if owns.setdefault(judges[judge], own) != own:
                raise InputError(
                    f"the judge {judge} has two own authors, {owns[judges[judge]]} and {own}. "
                    "Give it one in the column `own`, or a name for each."
                )
    return owns


def _own(judge: str, model: str, authors: Collection[str], notes: list[str]) -> str:
    """The one author that is the judge's model, or else the judge's name."""
    if judge in authors:
        return judge
    mine = _identity(model)
    same = sorted(name for name in authors if _identity(name).model == mine.model)
    fitting = [name for name in same if _identity(name) == mine] or [
        name for name in same if len({_identity(name).version, mine.version} - {""}) < 2
    ]
    described = judge if model == judge else f"{judge} ({model})"
    if len(fitting) == 1:
        notes.append(f"Matched the judge {described} to its own texts: those of {fitting[0]}.")
        return fitting[0]
    if same:
        notes.append(
            f"The judge {described} may not be the same version as {' or '.join(same)}, so no "
            f"texts count as its own. If they should, add --own {judge}={same[0]}."
        )
    return judge


def _families(
    judgments: list[Judgment],
    naming: Naming,
    spelt: Mapping[str, str],
    models: Mapping[str, str],
    owns: Mapping[str, str],
    notes: list[str],
) -> dict[str, str]:
    """Each name's family: by the option, else a table, else the registry, else its own author's."""
    stated: dict[str, str] = {}
    for names, kin in {
        ((it.evaluator, *it.sources), (it.family, *it.families)) for it in judgments
    }:
        stated |= {spelt[name]: family for name, family in zip(names, kin, strict=False) if family}
    for family, members in naming.families.items():
        stated |= {spelt.get(name, name): family for name in members}
    owns = {judge: own.partition("|")[0] for judge, own in owns.items()}
    for judge, own in owns.items():
        if own in stated:
            stated.setdefault(judge, stated[own])
    found = {
        name: known.family
        for name in dict.fromkeys(spelt.values())
        if name not in stated
        and (known := identify(models.get(name, name)) or identify(owns.get(name, name)))
    }
    if found := {name: family for name, family in found.items() if family}:
        listed = "; ".join(f"{family}: {', '.join(names)}" for family, names in _by_value(found))
        notes.append(f"Families, by their names (--family changes them): {listed}.")
    return found | stated


def _by_value(mapping: Mapping[str, str]) -> Iterable[tuple[str, list[str]]]:
    keys = defaultdict(list)
    for key, value in sorted(mapping.items()):
        keys[value].append(key)
    return sorted(keys.items())
