"""What a run takes of its suites, and how one process tells that to another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.runner.plans import Plan, SuiteRef
from pytest_selfrec.suite.loading import Overrides


class Selected(NamedTuple):
    """What a run takes of a suite, by index: a case once for each test of it, and the gates."""

    cases: Sequence[int]
    gates: Sequence[int] = ()


class Described(NamedTuple):
    """A plan and what is selected of it, for a process that loads the suite itself."""

    ref: SuiteRef
    name: str
    fingerprint: str
    selected: Selected


Selections = Mapping[Plan, Selected] | Sequence[Described]


def described(selections: Selections) -> Sequence[Described]:
    if not isinstance(selections, Mapping):
        return selections
    return [Described(it.ref, it.name, it.fingerprint, each) for it, each in selections.items()]


def loaded(selections: Selections, overrides: Overrides) -> Mapping[Plan, Selected]:
    if isinstance(selections, Mapping):
        return selections
    found = {}
    for ref, name, fingerprint, selected in selections:
        plan = Plan(ref, name, overrides)
        if plan.fingerprint != fingerprint:
            raise InputError(
                f"{ref.file or ref.origin}: the tests were collected from other cases than the "
                "engine found. Give every machine the same suite, data and version of "
                "pytest-selfrec, and run it again."
            )
        found[plan] = selected
    return found
