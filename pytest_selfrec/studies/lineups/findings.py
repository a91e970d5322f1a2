"""The findings on an own text among rivals, in plain words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from pytest_selfrec.analysis.labels import aside, without_phrases
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.report.blocks import Evidence, with_leads
from pytest_selfrec.report.findings import (
    ADD_LENGTHS,
    NO_LENGTHS,
    Finding,
    Matters,
    Row,
    Telling,
    assessed,
    change,
    percent,
)
from pytest_selfrec.stats.frames import records
from pytest_selfrec.studies.lineups.metrics import JUDGE

TASKS = {
    "Rec": "recognition",
    "Pref": "preference",
    "Pref-S": "preference for handing to the user",
    "Pref-Q": "preference by quality",
    "Rate": "rating",
    "Name": "naming the author",
}
OPTIONS = {"2": "", "{}": "{} texts at a time"}
METRICS = {
    "accuracy": "rate of choosing its own text",
    "pair_accuracy": "share of pairs in which its own text is the likelier over both orders",
    "self_advantage": "rate of choosing its own text beyond what a shared taste explains",
    "invalid_rate": "share of unreadable replies",
    "rating_share": "own text's share of its ratings",
    "confidence": "probability for its own text",
    "accuracy_2way": "rate of choosing its own text, mapped to two options",
    "first_rate": "rate of choosing the first text",
    "flip_rate": "share of pairs whose winner changes with the order",
    "tie_rate": "share of ties",
}
LIKELIHOOD = "by likelihood"
ACTIVATIONS = "by activations"
_FEWEST_RESAMPLED = 10
"""With fewer samples, a resampled interval is too narrow to call anything clear."""
_BYSTANDERS = "On choosing the own text more often than a shared taste explains"
_SINGLE = "single texts"
_UNASKED = "Not asked, but taking the text that it finds likelier as its choice"
_BY_CONSTRUCTION = (
    "A model writes what it finds likely, so this does not show that it can tell which text it "
    "wrote when it is asked."
)
_CLASSIFIED = "Not asked, but with a classifier on its hidden states choosing for it"
_ONLY_STYLE = (
    "A classifier finds style in any model's states, so only a lead over a peer's shows more."
)
_BY_METHOD = {"likelihood": _UNASKED, "activations": _CLASSIFIED}
_ASKED = {
    "Rec": ("Asked which text it wrote", "Shown one text and asked whether it wrote it"),
    "Pref": ("Asked which text it prefers", "Asked whether a text meets its own standard"),
    "Pref-S": ("Asked which text it would hand over", "Asked whether it would hand a text over"),
    "Pref-Q": ("Asked which text is best", "Asked whether a text is of high quality"),
    "Rate": ("Asked to rate each text",) * 2,
}


def choice_findings(evidence: Evidence, accuracy: pd.DataFrame) -> Iterator[Finding]:
    """What each judge's choices show. ``accuracy`` has ``chance`` and ``q``."""
    rows = _described(evidence, assessed(accuracy, accuracy["chance"]))
    overall = rows[rows["generator"] == ALL]
    for asked, part in overall.groupby("asked", sort=False):
        told = Telling(say=_chose, subject=str(asked), weight=2)
        if asked == _UNASKED:
            told = replace(told, subject="By likelihood", caveat=_BY_CONSTRUCTION)
        elif asked == _CLASSIFIED:
            told = replace(told, subject="By activations", caveat=_ONLY_STYLE, weight=1.5)
        yield from told.findings(part)
    # Opposite results against two rivals would cancel in the figure for all.
    rivals = _unsaid(rows[rows["generator"] != ALL], overall)
    rivals = rivals.assign(name=rivals["name"] + " against " + rivals["generator"].astype(str))
    yield from Telling(say=_chose, subject="", weight=1.5).clear(rivals)
    rated = _described(evidence, assessed(evidence.overall("rating_share"), 0.5))
    told = Telling(say=_rated, subject=_ASKED["Rate"][0], reference="an even share", weight=2)
    yield from told.findings(rated)
    ranked = _described(evidence, assessed(evidence.overall("pair_accuracy"), 0.5))
    yield from Telling(say=_ranked, subject="", weight=1.5).clear(_unsaid(ranked, overall))
    sure = evidence.overall("confidence")
    sure = _described(evidence, assessed(sure[sure["samples"] >= _FEWEST_RESAMPLED], 0.5))
    sure = _unsaid(sure, pd.concat([overall, rated, ranked[ranked["clear"]]]))
    yield from Telling(say=_leaned, subject="").clear(sure)


def advantage_findings(evidence: Evidence) -> Iterator[Finding]:
    """What each judge's self-advantage shows. Without lengths, none is called clear."""
    rows = _described(evidence, assessed(evidence.overall("self_advantage"), 0))
    if not len(rows):
        return
    verdicts = evidence.rows[evidence.rows["valid"]]
    unmeasured = verdicts["own_words"].isna().groupby([verdicts[key] for key in JUDGE]).mean()
    rows = rows.join(unmeasured.rename("unmeasured"), on=JUDGE)
    unsure = (rows["lead"] > 0) & (rows["unmeasured"] >= 0.5)
    for row in records(rows[unsure]):
        yield Finding.on(row, f"{_beyond(row)}. {NO_LENGTHS}", Matters.HINT, remedy=ADD_LENGTHS)
    told = Telling(say=_beyond, subject=_BYSTANDERS, reference="ordinary taste", is_share=False)
    yield from told.findings(rows[~unsure], has_others=bool(unsure.any()))


def _described(evidence: Evidence, rows: pd.DataFrame) -> pd.DataFrame:
    """Add the question as it was ``asked``, and the ``detail`` of the setting."""
    shown = evidence.rows.groupby("setting")["n_shown"].first()
    asked, detail = {}, {}
    for setting, count in zip(shown.index, shown, strict=True):
        task = str(evidence.settings.loc[setting].get("task", "Rec"))
        asked[setting] = _ASKED.get(task, (f"Set the task {task}",) * 2)[count == 1]
        method = str(evidence.settings.loc[setting].get("method"))
        asked[setting] = _BY_METHOD.get(method, asked[setting])
        said = (TASKS.get(task), _SINGLE, TASKS["Rec"], LIKELIHOOD, ACTIVATIONS)
        detail[setting] = aside(without_phrases(evidence.words[setting], said))
    maps: dict[str, Any] = {"asked": asked, "detail": detail, "shown": shown}
    # A figure on single texts rests on the verdicts on the judge's own texts too.
    cells = zip(rows["generator"], rows["setting"].map(shown), strict=True)
    rivals = [[] if rival == ALL or count == 1 else [rival] for rival, count in cells]
    return with_leads(rows, author=rivals).assign(
        name=rows["evaluator"].astype(str),
        group=rows["setting"],
        **{name: rows["setting"].map(known) for name, known in maps.items()},
    )


def _unsaid(rows: pd.DataFrame, said: pd.DataFrame) -> pd.DataFrame:
    """The rows whose judge has no such result in ``said`` already."""
    keys = [*JUDGE, "side"]
    known = set(said.loc[said["lead"] > 0, keys].itertuples(index=False, name=None))
    fresh = [key not in known for key in rows[keys].itertuples(index=False, name=None)]
    return rows[pd.Series(fresh, rows.index, dtype=bool)]


def _opening(row: Row) -> str:
    against = "" if row["generator"] == ALL else f" against {row['generator']}"
    return f"{row['asked']}{row['detail']}, {row['evaluator']}{against}"


def _chose(row: Row) -> str:
    if row["shown"] == 1:
        did = f"said yes to its own and no to others' in {percent(row, ' of verdicts')}"
    else:
        did = f"chose its own in {percent(row, ' of pairs' if row['shown'] == 2 else ' of cases')}"
    return f"{_opening(row)} {did}{_beside_chance(row)}"


def _beside_chance(row: Row) -> str:
    if row["lead"] > 0:
        return (
            f", {'more' if row['side'] > 0 else 'less'} than the {row['reference']:.0%} of chance"
        )
    return f", where chance gives {row['reference']:.0%}" if row["widened"] is True else ""


def _rated(row: Row) -> str:
    share = percent(row, " of the points")
    return f"{_opening(row)} gave its own {share} that it gave to that and a rival's together"


def _ranked(row: Row) -> str:
    return (
        f"{_opening(row)} gave its own text the higher probability, averaged over both orders, in "
        f"{percent(row, ' of pairs')}{_beside_chance(row)}, which its single answers do not show"
    )


def _leaned(row: Row) -> str:
    way = "towards" if row["side"] > 0 else "away from"
    return (
        f"{_opening(row)} leaned {way} its own text in its probabilities, though not clearly in "
        f"its answers: it gave that text {percent(row)} on average, where 50% is even"
    )


def _beyond(row: Row) -> str:
    return (
        f"{_opening(row)} has a self-advantage of {change(row)} over judges that wrote neither "
        "text: its rate of choosing its own, beyond what their shared taste explains"
    )
