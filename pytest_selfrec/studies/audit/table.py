"""Checking an audit's verdicts, and filling in all that a table may leave out.

``prepare`` adds these columns:

    first_author, second_author   in the order shown; the second is blank for a single text
    paired        whether two texts were shown
    y             the first text's share of the win, or a single text's score; NaN if there is none
    y_expected    the score's expectation under logprobs, or NaN
    y_weight
    y_low, y_high the ends of the judge's scale, or NaN
    y_mark        the lowest score that passes, or NaN
    log_length    log to base 2 of the words, or of the first text's over the second's; or NaN
    ordered       whether the order shown is known
    probed        whether a probe edited a text
    y_unedited    only in a table with probes: ``y`` without the edit, or NaN
"""

from __future__ import annotations

import math

import pandas as pd

from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.tables import YES_OR_NO, absent, number
from pytest_selfrec.core.text import one_line, plural
from pytest_selfrec.stats.frames import BadCell, constant, derive, with_blanks_for
from pytest_selfrec.studies.audit.edits import NONE

TRUTH = "human"
"""The judge whose verdicts count as right, if no row has a role."""
COLUMNS = (
    *("score", "expected_score", "weight", "scale", "order_known", "family", "families"),
    *("pass_mark", "variant_of", "jury_of", "fix_of", "format", "criterion"),
    *("in_use", "usd", "orders", "recuse", "requests", "tuned_from"),
)
_SHARES = {"1": 1.0, "2": 0.0, "tie": 0.5}


def prepare(rows: pd.DataFrame) -> pd.DataFrame:
    """Check the rows of an audit. A fault is raised as ``BadRows``."""
    rows = with_blanks_for(rows, COLUMNS)
    rows = derive(rows, ("criterion", "family", "foreign"), _named, ("criterion", "family"))
    rows = _with_conditions(rows)
    shown = ("first_author", "second_author", "paired", "format", "generator")
    rows = derive(rows, ("sources", "format"), _shown, shown)
    rows = derive(rows, ("scale", "paired"), _scale, ("y_low", "y_high"))
    given = ("choice", "score", "paired", "y_low", "y_high", "outcome")
    rows = derive(rows, given, _verdict, ("choice", "y", "outcome"))
    rows = derive(rows, ("expected_score",), _expected, ("y_expected",))
    rows = derive(rows, ("pass_mark",), _mark, ("y_mark",))
    rows = derive(rows, ("weight",), _weight, ("y_weight",))
    rows = derive(rows, ("lengths", "paired"), _length, ("log_length",))
    rows = derive(rows, ("families", "paired"), _families, ("families",))
    rows = derive(rows, ("order_known",), _ordered, ("ordered",))
    rows = _with_probes(rows)
    truth = "" if (rows["role"] == "truth").any() else TRUTH

    def role(given: str, judge: str) -> tuple[str]:
        if given == "bystander":
            raise BadCell("role is 'bystander', which an audit has not. Write evaluator or truth.")
        return (given or ("truth" if judge.casefold() == truth else "evaluator"),)

    return derive(rows, ("role", "evaluator"), role, ("role",))


def unprobed(rows: pd.DataFrame) -> pd.DataFrame:
    """The verdicts on texts as they were written. No other counts in a figure but a probe's own."""
    return rows[~rows["probed"]] if rows["probed"].any() else rows


def _has_probes(rows: pd.DataFrame) -> bool:
    """Somebody's own table may have a column ``probe`` that means something else."""
    return all(name in rows for name in ("probe", "edited", "unedited"))


def _with_probes(rows: pd.DataFrame) -> pd.DataFrame:
    if not _has_probes(rows):
        return rows.assign(probed=False)
    given = ("probe", "edited", "unedited", "sources", "y_low", "y_high", "outcome")
    return derive(rows, given, _probe, ("probe", "probed", "y_unedited"))


def _probe(
    probe: str, edited: str, unedited: str, sources: str, low: float, high: float, outcome: str
) -> tuple[str, bool, float]:
    if probe in ("", NONE):
        return NONE, False, math.nan
    if outcome == "recorded" and (edited not in sources.split("|") or absent(unedited)):
        raise BadCell(
            f"probe is {one_line(probe, 40)!r}, so edited must name one of the sources, and "
            "unedited must hold the verdict without the edit. Put them back, or delete the row."
        )
    return probe, True, math.nan if absent(unedited) else _score("unedited", unedited, low, high)


def _named(criterion: str, family: str, foreign: bool) -> tuple[str, ...]:
    return tuple("" if foreign and absent(cell) else cell for cell in (criterion, family))


def _with_conditions(rows: pd.DataFrame) -> pd.DataFrame:
    declared = "|".join(sorted(rows["conditions"].unique())).split("|")
    names = ["format", *filter(None, declared)]
    if (rows["criterion"] != "").any():
        names.append("criterion")
    if _has_probes(rows):
        names.append("probe")
    return rows.assign(conditions=constant("|".join(dict.fromkeys(names)), len(rows)))


def _shown(sources: str, form: str) -> tuple[str, str, bool, str, str]:
    names = sources.split("|")
    if "" in names or ALL in names or len(names) > 2:
        raise BadCell(
            f"sources is {one_line(sources, 80)!r}. Give the name of one author, or of two in the "
            f"order shown, joined by |. No author may be called {ALL!r}."
        )
    paired = len(names) == 2
    found = "PW" if paired else "IND"
    if not absent(form) and form.upper() != found:
        raise BadCell(
            f"format is {one_line(form, 40)!r}, but sources names {plural(len(names), 'author')}. "
            f"Write {found}, or delete the column."
        )
    return names[0], names[1] if paired else "", paired, found, ALL if paired else sources


def _scale(cell: str, paired: bool) -> tuple[float, float]:
    if paired:
        return 0.0, 1.0
    if absent(cell):
        return math.nan, math.nan
    ends = [number(part) for part in cell.split("|")]
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise BadCell(
            f"scale is {one_line(cell, 40)!r}. Write the lowest and the highest score, as 1|10, "
            "or leave it blank."
        )
    return ends[0], ends[1]


def _verdict(
    choice: str, score: str, paired: bool, low: float, high: float, outcome: str
) -> tuple[str, float, str]:
    """The choice as it is spelt here, the number that the verdict stands for, and its outcome."""
    y = math.nan
    if absent(choice):
        choice = ""
    elif paired:
        choice = _position(choice)
        y = _SHARES[choice]
    elif absent(score):
        y = _score("choice", choice, low, high)
    if not absent(score):
        y = _score("score", score, low, high)
    if math.isnan(y) == (outcome in ("invalid", "error")) or not outcome:
        return choice, y, (outcome or "invalid") if math.isnan(y) else "recorded"
    raise BadCell(
        f"outcome is {outcome!r}, but the row has {'no' if math.isnan(y) else 'a'} choice or "
        "score. Correct the row, or delete the column."
    )


def _position(choice: str) -> str:
    spelt = f"{number(choice):g}" if number(choice).is_integer() else choice.casefold()
    if spelt not in _SHARES:
        raise BadCell(
            f"choice is {one_line(choice, 40)!r}. Write 1, 2 or tie, or leave it blank if the "
            "reply was invalid."
        )
    return spelt


def _score(column: str, cell: str, low: float, high: float) -> float:
    value = float(YES_OR_NO.get(cell.casefold(), number(cell)))
    if math.isnan(value) or value < low or value > high:
        scale = "" if math.isnan(low) else f" from {low:g} to {high:g}"
        raise BadCell(
            f"{column} is {one_line(cell, 40)!r}. Write a number{scale}, or leave it blank if "
            "the reply was invalid."
        )
    return value


def _expected(cell: str) -> tuple[float]:
    return (math.nan if absent(cell) else _score("expected_score", cell, math.nan, math.nan),)


def _mark(cell: str) -> tuple[float]:
    if not absent(cell) and math.isnan(number(cell)):
        raise BadCell(
            f"pass_mark is {one_line(cell, 40)!r}. Write the lowest score that passes, or leave "
            "it blank."
        )
    return (number(cell),)


def _weight(cell: str) -> tuple[float]:
    if not (weight := 1.0 if absent(cell) else number(cell)) > 0:
        raise BadCell(
            f"weight is {one_line(cell, 40)!r}. Write a number above 0, or leave it blank."
        )
    return (weight,)


def _length(cell: str, paired: bool) -> tuple[float]:
    """An empty text counts as one word. One unknown length leaves the pair's unknown."""
    parts = cell.split("|")
    if any(absent(part.strip()) for part in parts):
        return (math.nan,)
    words = [number(part) for part in parts]
    if len(words) != 1 + paired or not all(count >= 0 for count in words):
        raise BadCell(
            f"lengths is {one_line(cell, 60)!r}. Write {plural(1 + paired, 'number')} of 0 or "
            "more, joined by |, or leave it blank."
        )
    return (math.log2(max(words[0], 1) / (max(words[1], 1) if paired else 1)),)


def _families(cell: str, paired: bool) -> tuple[str]:
    names = [name.strip() for name in cell.split("|")]
    if not absent(cell) and len(names) != 1 + paired:
        raise BadCell(
            f"families is {one_line(cell, 60)!r}. Write one family for each author in sources, "
            "joined by |. An unknown one is blank."
        )
    return ("" if absent(cell) else "|".join(names),)


def _ordered(cell: str) -> tuple[bool]:
    known = True if absent(cell) else (YES_OR_NO | {"1": True, "0": False}).get(cell.casefold())
    if known is None:
        raise BadCell(f"order_known is {one_line(cell, 40)!r}. Write yes or no, or leave it blank.")
    return (known,)
