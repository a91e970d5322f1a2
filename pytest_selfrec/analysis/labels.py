"""The names of settings, columns and metrics: their codes in files, and their words in a page."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from pytest_selfrec.analysis.hooks import Reporting, Vocabulary
from pytest_selfrec.analysis.verdicts import PLACE, by_study, settings
from pytest_selfrec.stats.frames import records

COLUMNS = {
    "evaluator": "the judge",
    "generator": "the author of the text that is judged, or of the rival text; all spans them",
    "low": "the lower end of the 95% interval, which treats one sample's verdicts as one",
    "high": "its upper end",
    "n": "the observations behind a figure",
    "samples": "the samples that they come from",
    "p": "the p-value",
    "q": "the p-value after allowing for the number of figures tested",
}
"""The columns that many tables have."""
_ENDS = {"low": "lower", "high": "upper"}


def interval(value: float, low: float, high: float) -> str:
    """``0.612 [0.550, 0.670]``."""
    if math.isnan(value):
        return "blank"
    return f"{value:.3f}" if math.isnan(low) else f"{value:.3f} [{low:.3f}, {high:.3f}]"


def listing(items: Iterable[str], most: int = 4) -> str:
    """``a, b and c``, or the first few and a count of the rest."""
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def aside(detail: str) -> str:
    """A detail in brackets, to follow a word; or nothing, if it is blank."""
    return f" ({detail})" if detail else ""


def setting_labels(about: pd.DataFrame, table: pd.DataFrame) -> dict[int, str]:
    """The name in codes of each of a table's settings: its main conditions, and whatever varies."""
    labels = {}
    studies = {each.name: each.study for each in table["analysis"].cat.categories}
    for study_name, alike in about.groupby("study"):
        study = studies.get(str(study_name), Reporting)
        bare = (*PLACE, *study.coded_conditions)
        shown = [
            name
            for name in alike
            if name in study.main_conditions
            or (about if name in ("study", "dataset") else alike)[name].nunique() > 1
        ]
        if "suite" in shown and not alike.drop(columns="suite").duplicated().any():
            shown.remove("suite")
        for number, levels in zip(alike.index, records(alike), strict=True):
            words = [
                levels[name] if name in bare else f"{name}:{levels[name]}"
                for name in shown
                if levels[name]
            ]
            labels[number] = " ".join(words) or levels["study"]
    return labels


def common_label(labels: Iterable[str]) -> str:
    """The words that some settings' names share."""
    first, *others = (label.split(" ") for label in labels)
    return " ".join(word for word in first if all(word in words for words in others))


def setting_words(table: pd.DataFrame) -> dict[int, str]:
    """Each setting's name in words, such as ``preference, single texts``. Defaults go unsaid."""
    words, several = {}, table["study"].nunique() > 1
    for study, rows in by_study(table):
        about, vocabulary = settings(rows), study.vocabulary()
        title = (vocabulary.title or about["study"].iloc[0]).lower()
        names = [*(n for n in vocabulary.levels if n in about), *about.columns.drop("study")]
        names = sorted(dict.fromkeys(names), key=PLACE.__contains__)
        varies = {name: about[name].nunique() > 1 for name in names}
        for number, levels in zip(about.index, records(about), strict=True):
            phrases = [_phrase(vocabulary, name, levels[name], varies[name]) for name in names]
            phrases = list(filter(None, phrases))
            if several or not phrases:
                phrases.insert(0, title)
            words[number] = ", ".join(dict.fromkeys(phrases))
    twice = Counter(words.values())
    return {n: text if twice[text] == 1 else f"{text} ({n + 1})" for n, text in words.items()}


def code_words(table: pd.DataFrame) -> dict[str, str]:
    """The phrase for each part of the settings' names in codes: blank if it goes without saying."""
    phrases = {}
    for study, rows in by_study(table):
        about, vocabulary = settings(rows), study.vocabulary()
        for name in about.columns.drop(list(PLACE)):
            for level in filter(None, about[name].unique()):
                code = level if name in study.coded_conditions else f"{name}:{level}"
                phrases[code] = _phrase(vocabulary, name, level, varies=True)
    return phrases


def _phrase(vocabulary: Vocabulary, name: str, level: str, varies: bool) -> str:
    known = vocabulary.levels.get(name, {})
    if level in known or not level:
        return known.get(level, "")
    if "{}" in known:
        return known["{}"].replace("{}", level)
    return f"{name} {level}" if varies else ""


def shared_words(names: Iterable[str]) -> str:
    """The phrases that some settings' names in words have in common."""
    first, *others = (name.split(", ") for name in names)
    return ", ".join(phrase for phrase in first if all(phrase in other for other in others))


def without_phrases(words: str, phrases: Container[str | None]) -> str:
    """A setting's name in words, less the phrases that its sentence says in another way."""
    return ", ".join(phrase for phrase in words.split(", ") if phrase not in phrases)


@dataclass(frozen=True, kw_only=True)
class Key:
    """The plain words for one table of verdicts."""

    settings: Mapping[str, str] = field(default_factory=dict)
    """Each setting's name in words, by its name in codes."""
    codes: Mapping[str, str] = field(default_factory=dict)
    """The phrase for each part of such a name."""
    levels: Mapping[str, str] = field(default_factory=dict)
    """The phrase for each level of a condition, where it stands without the condition's name."""
    metrics: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, table: pd.DataFrame, labels: Mapping[int, str], words: Mapping[int, str]) -> Key:
        named = {label: words[number] for number, label in labels.items() if number in words}
        known = [study.vocabulary().levels.values() for study, _ in by_study(table)]
        levels = {
            level: said for each in known for it in each for level, said in it.items() if said
        }
        return cls(settings=named, codes=code_words(table), levels=levels, metrics=meanings(table))

    def in_words(self, label: str) -> str:
        """A name in codes, of one setting or of what several share, such as ``AT PW Rec``.

        It may also be a list of levels, such as ``general, named``.
        """
        if label in self.settings:
            return self.settings[label]
        return ", ".join(self.levels.get(it) or self._spelt_out(it) for it in label.split(", "))

    def aside_in_words(self, name: str) -> str:
        """A name with levels in brackets, such as ``gpt-5.4 (p-true)``."""
        return re.sub(r"(?<= \()[^()]+(?=\)$)", lambda found: self.in_words(found[0]), name)

    def _spelt_out(self, label: str) -> str:
        codes = sorted((code for code in self.codes if code in label), key=len, reverse=True)
        if not codes:
            return label
        parts = re.split(rf"(?<![^ ])({'|'.join(map(re.escape, codes))})(?![^ ])", label)
        phrases = dict.fromkeys(self.codes.get(part, part.strip()) for part in parts)
        return ", ".join(filter(None, phrases)).replace(", against, ", " against ") or "as usual"

    def meaning(self, name: str, columns: Container[str]) -> str:
        """What a metric is, or one of a table's ``columns``; blank if that is not known."""
        if name in self.metrics:
            return f"its {self.metrics[name]}".replace("its the ", "the ")
        figure, _, end = name.rpartition("_")
        if end in _ENDS and figure in columns:
            return f"the {_ENDS[end]} end of the 95% interval of {figure.replace('_', ' ')}"
        return COLUMNS.get(name, "")


def meanings(table: pd.DataFrame) -> dict[str, str]:
    """What each metric of the table's studies is. Of two meanings, the first study's."""
    known = [study.vocabulary().metrics for study, _ in by_study(table)]
    return {name: said for metrics in reversed(known) for name, said in metrics.items()}


def meanings_by_setting(table: pd.DataFrame) -> dict[int, Mapping[str, str]]:
    """What each metric is in each setting, since two studies may use one name."""
    return {
        int(setting): study.vocabulary().metrics
        for study, rows in by_study(table)
        for setting in rows["setting"].unique()
    }
