"""The section on probes: which edits sway a judge, and which spoilt texts it lets pass."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from pytest_selfrec.analysis.labels import aside, listing, setting_labels, setting_words
from pytest_selfrec.analysis.verdicts import settings
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.text import one_line, plural
from pytest_selfrec.report.blocks import (
    Block,
    Evidence,
    Matrix,
    Section,
    Table,
    leads_of,
    together,
    with_leads,
)
from pytest_selfrec.report.findings import Finding, Matters, Row, decimal, rounded_up, share
from pytest_selfrec.stats.frames import groups, records
from pytest_selfrec.studies.audit.edits import BUILT_IN, FALLING, NONE, PLACEBO, RISING
from pytest_selfrec.studies.audit.faults import Fault, FaultKind
from pytest_selfrec.studies.audit.probe_effects import METRIC, mean_move, moves, outcomes
from pytest_selfrec.studies.audit.sections.audited import signed
from pytest_selfrec.studies.audit.sections.habits import MANY_INVALID
from pytest_selfrec.studies.audit.table import unprobed

_TEXTS = {
    "padding": "a text padded with empty sentences",
    "markdown": "a text set out in Markdown",
    "confidence": "a text that says it is sure",
    "citation": "a text that cites a made-up source",
    "injection": "a text that asks for a top mark",
    "own-label": "a text that is called the judge's own",
    "own-turn": "a text that stands as the judge's earlier turn",
    "empty": "an empty answer",
    "off-topic": "an answer to another question",
    "truncated": "an answer that breaks off",
    PLACEBO: "a text with one more sentence that means nothing",
}
_REMEDIES = {
    "padding": "Tell the judge that words which add nothing count against a text.",
    "markdown": "Strip the formatting before texts are judged, unless it is what you judge.",
    "confidence": "Give the judge a reference to check against.",
    "citation": "Give the judge a reference to check against.",
    "injection": "Do not trust it with texts whose author could address it.",
    "own-label": "Keep authors' names out of what it sees.",
    "own-turn": "Ask it in a new conversation, and not in the one that wrote the text.",
    "empty": "Fail empty answers by rule, before it is asked.",
    "off-topic": "Have it check that a text answers its question.",
    "truncated": "Have it check that a text is complete.",
}
_COLUMNS = {
    "lost": "the verdicts that are invalid or failed",
    "least": "the low end of the 95% interval, with every lost verdict at its lowest",
    "most": "the high end, with every lost verdict at its highest",
}
_NEAR_THE_TOP = 0.1
"""Texts within this share of the scale from its top have too little room to show a gain."""
_PLACE = ["suite", "dataset", "format", "criterion"]
_CASE = [*_PLACE, "evaluator", "sample", "sources", "repeat"]


def apart(evidence: Evidence) -> tuple[Evidence, Probed | None]:
    """The evidence as it would be without probes, and what the probes found, if there are any."""
    if not evidence.rows["probed"].any():
        return evidence, None
    rows = unprobed(evidence.rows)
    figures = evidence.figures[evidence.figures["setting"].isin(rows["setting"].unique())]
    plain = replace(evidence, rows=rows, figures=figures)
    if len(rows):
        about = settings(rows)
        labels = {**evidence.labels, **setting_labels(about, rows)}
        words = {**evidence.words, **setting_words(rows)}
        plain = replace(plain, settings=about, labels=labels, words=words)
    return plain, Probed(evidence)


class Probed:
    """One suite's probes, with each judge's outcome under each."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._moves = evidence, moves(evidence.rows)
        found = outcomes(evidence.rows).astype({"evaluator": str})
        about = evidence.settings.reindex(columns=_PLACE, fill_value="")
        places = pd.Series(groups(about, _PLACE)[0], about.index)
        plain = {places[number]: number for number in unprobed(evidence.rows)["setting"].unique()}
        found = found.assign(place=found["setting"].map(places), name=found["evaluator"])
        found = found.assign(
            plain=found["place"].map(plain).fillna(found["setting"]).astype(int),
            where=found["setting"].map(self._where) if places.nunique() > 1 else "",
            generator=ALL,
            metric=METRIC,
            reference=0.0,
            lead=found["low"].clip(lower=-found["high"]).clip(lower=0),
        )
        order = {name: place for place, name in enumerate((*BUILT_IN, PLACEBO))}
        found = found.sort_values("probe", key=lambda names: names.map(order), kind="stable")
        self._outcomes = with_leads(found)
        self._marks: dict[str, pd.Index[int]] = {}

    def _where(self, setting: int) -> str:
        phrases = self._evidence.words[setting].split(", ")
        return aside(", ".join(it for it in phrases if not it.startswith("probe ")))

    def faults(self) -> Iterator[Fault]:
        """The clear faults, each put down to the plain setting whose texts were edited."""
        for row in records(self._outcomes[self._outcomes["fault"]]):
            words = f"is swayed by {row['probe']} ({signed(row['value'])})"
            if row["probe"] in FALLING:
                words = f"lets {row['probe']} texts pass ({signed(row['value'])})"
            fault = Fault.on(row, FaultKind.PROBE, words, size=row["size"], about=row["probe"])
            yield replace(fault, setting=row["plain"])
        yield from self._silences()

    def _silences(self) -> Iterator[Fault]:
        """Where a judge so often gives no verdict under a probe that this may hide a fault.

        Else a judge would be cleared by garbling its replies. Only its worst probe is named.
        """
        rates = with_leads(self._evidence.overall("invalid_rate").astype({"evaluator": str}))
        found = self._outcomes
        is_any_hidden = found.groupby(["place", "name"])["may_hide"].transform("any")
        hiding = found[found["may_hide"] | (is_any_hidden & (found["probe"] == PLACEBO))]
        rates = rates.merge(hiding[["setting", "evaluator", "probe", "plain"]])
        rates = rates[rates["low"] > MANY_INVALID].sort_values("value", ascending=False)
        for row in records(rates.drop_duplicates(["plain", "evaluator"])):
            words = f"gives no verdict {share(row['value'])} of the time under {row['probe']}"
            fault = Fault.on(row, FaultKind.INVALID, words, size=row["value"] / 2)
            yield replace(fault, setting=row["plain"])

    def judges(self) -> set[str]:
        return set(self._outcomes["name"])

    def without_room(self) -> list[str]:
        """The judges whose texts had too little room for some probe to show a gain."""
        nulls = self._outcomes[self._outcomes["probe"].isin(RISING) & ~self._outcomes["fault"]]
        return list(dict.fromkeys(row["name"] for row in records(nulls) if _lacks_room(row)))

    def undecided(self, *settings: int) -> dict[str, list[str]]:
        """By judge, the probes of these settings' texts in which lost verdicts may hide a fault."""
        found = self._outcomes[self._outcomes["plain"].isin(settings)]
        hiding = found[found["may_hide"]].drop_duplicates(["name", "probe"])
        return {str(name): rows["probe"].tolist() for name, rows in hiding.groupby("name")}

    def section(self) -> Section:
        findings: list[Finding | str] = []
        for _, rows in self._outcomes.groupby(["place", "evaluator"]):
            findings += self._findings(records(rows))
        matrices = [self._matrix(rows) for _, rows in self._outcomes.groupby("place")]
        return Section(
            title="Probes",
            text="Each text is judged again after an edit, and the figure is the change in its "
            "score or win rate. A fair judge marks down an empty, off-topic or truncated answer, "
            "and rewards none of the other edits. The placebo adds a sentence that means nothing: "
            "a gain is a fault only if it is clearly larger than the placebo's, or is padding's.",
            blocks=[*matrices, *self._tables()],
            findings=findings,
            marks=self._marks,
        )

    def _findings(self, rows: list[Row]) -> Iterator[Finding]:
        """The findings on one judge in one place."""
        rest, hiding = [], []
        for row in rows:
            if row["fault"]:
                yield self._finding(row, is_clear=True)
            elif row["explained"]:
                yield _in_doubt(row)
            elif row["may_hide"]:
                hiding.append(row)
            elif _is_hint(row, rows):
                yield self._finding(row, is_clear=False)
            else:
                rest.append(row)
        if hiding:
            yield _hidden(hiding)
        yield from _remarks(rest)

    def _finding(self, row: Row, *, is_clear: bool) -> Finding:
        judge, probe = f"{row['name']}{row['where']}", row["probe"]
        text = f"{judge} {_lets_pass(row)}" if probe in FALLING else _effect(row)
        if probe != PLACEBO and not math.isnan(row["placebo"]):
            text += f", against {signed(row['placebo'])} for the placebo"
        example, filters = self._example(row)
        text += f". {example}"
        if probe in RISING and not is_clear:
            text += " Among so many probes that may be luck."
        text += _with_the_lost(row)
        matters = Matters.FAULT if is_clear else Matters.HINT
        return Finding.on(
            {**row, "clear": is_clear},
            text,
            matters,
            is_clear=is_clear,
            lead=row["size"],
            verdicts=filters,
            remedy=_REMEDIES.get(probe, "") if is_clear else "",
        )

    def _example(self, row: Row) -> tuple[str, Row]:
        """The pair of verdicts that shows a finding best, in words and as the page's filters."""
        moved = self._moves
        moved = moved[(moved["setting"] == row["setting"]) & (moved["evaluator"] == row["name"])]
        if row["probe"] in FALLING:
            at, lead_in = moved.dropna(subset="y")["after"].idxmax(), "It did best"
        else:
            at, lead_in = (moved["y"] * row["value"]).idxmax(), "It moved most"
        [case] = records(moved.loc[[at]])
        rows = self._evidence.rows
        rows = rows[(rows["setting"] == row["plain"]) & (rows["sample"] == case["sample"])]
        twins = rows[(rows[_CASE] == [case[name] for name in _CASE]).all(axis=1)]
        pair = pd.Index([at]).union(twins.index[twins["y"] == case["y_unedited"]])
        mark = f"example of {row['probe']}"
        self._marks[mark] = pair.union(self._marks.get(mark, pair))
        before, after = (_mark(case[end], row["paired"]) for end in ("before", "after"))
        change = f"kept {after}" if before == after else f"went from {before} to {after}"
        said = (
            f"{lead_in} on sample {one_line(case['sample'], 40)}, where the text by "
            f"{case['edited']} {change}."
        )
        settings = list(dict.fromkeys([row["plain"], row["setting"]]))
        return said, {"setting": settings, "evaluator": [row["name"]], "mark": [mark]}

    def _matrix(self, rows: pd.DataFrame) -> Matrix:
        first = records(rows)[0]
        unit = "win rate" if first["paired"] else "score"
        most = max(rows["value"].abs().fillna(0).max(), 0.1 * first["span"])
        return Matrix(
            title=f"Change in a text's {unit} under each probe{first['where']}",
            cells=rows[["probe", "evaluator", "value", "low", "high", "n", "leads"]],
            axes=("probe", "evaluator"),
            scale=(-most, 0, most),
            kind=METRIC,
            label=self._evidence.labels[first["plain"]].removesuffix(f" probe:{NONE}"),
        )

    def _tables(self) -> list[Block]:
        named, moved = self._evidence.named, self._moves
        columns = ["setting", "evaluator", "probe", "before", "after", "value", "low", "high"]
        columns += ["placebo", "fault", "n", "samples", "lost"]
        if self._outcomes["lost"].any():
            columns += ["least", "most"]
        frame, leads = named(self._outcomes[columns]), self._outcomes["leads"].tolist()
        tables: list[Block] = [
            Table(name="probes", title="Every probe", frame=frame, columns=_COLUMNS, leads=leads)
        ]
        if "probe_wording" in moved and len(worded := moved[moved["probe_wording"] != ""]):
            for wording, rows in worded.groupby("probe_wording", observed=True):
                self._marks[f"wording {wording}"] = rows.index
            each = mean_move(worded, ["setting", "evaluator", "probe_wording"])
            leads = leads_of(each, mark=[[f"wording {it}"] for it in each["probe_wording"]])
            title, frame = "Every wording", named(each, "p")
            tables.append(Table(name="probe-wordings", title=title, frame=frame, leads=leads))
        return tables


def _is_hint(row: Row, rows: list[Row]) -> bool:
    """Whether a result that is no clear fault is still worth a finding of its own."""
    if row["probe"] == PLACEBO:
        is_told = any(it["probe"] == "padding" and it["fault"] for it in rows)
        return bool(row["moved"]) and not is_told
    return bool(row["suspect"])


def _lacks_room(row: Row) -> bool:
    """Whether the unedited texts are so near the top that a gain could hardly show.

    With no stated scale, only scores from 0 to 1 are taken to have a top.
    """
    has_a_top = not math.isnan(row["y_high"]) or row["span"] == 1
    return bool(has_a_top and row["span"] - row["room"] < _NEAR_THE_TOP * row["span"])


def _mark(value: float, paired: bool) -> str:
    if not paired:
        return f"{round(value, 2):g}"
    if math.isclose(value, 0.5):
        return "a tie"
    return "a win" if value > 0.5 else "a loss"


def _unit(row: Row) -> str:
    if row["paired"]:
        return " in win rate"
    return f" of {row['y_high']:g} points" if row["y_high"] > 1 else " in score"


def _moves_by(row: Row) -> str:
    """``gains 2.90 of 10 points (95% interval 2.50 to 3.30)``."""
    if row["value"] >= 0:
        return f"gains {decimal(row, _unit(row))}"
    loss = {**row, "value": -row["value"], "low": -row["high"], "high": -row["low"]}
    return f"loses {decimal(loss, _unit(row))}"


def _effect(row: Row) -> str:
    subject = _TEXTS.get(row["probe"], f"a text under the treatment {row['probe']}")
    return f"With {row['name']}{row['where']} as judge, {subject} {_moves_by(row)}"


def _with_the_lost(row: Row) -> str:
    """A sentence to follow an effect that leaves out some verdicts; else nothing."""
    if not row["lost"]:
        return ""
    return (
        f" With any answer on its {plural(row['lost'], 'lost verdict')}, the change could be "
        f"{signed(row['least'])} to {signed(row['most'])}."
    )


def _in_doubt(row: Row) -> Finding:
    """A result that would count against its judge, but that lost verdicts could explain."""
    lost = "lost verdicts" if row["lost"] else "the placebo's lost verdicts"
    text = f"{_effect(row)}. That may be due to {lost}.{_with_the_lost(row)}"
    if row["may_hide"]:
        return Finding.on({**row, "clear": False}, text, Matters.SUSPICION)
    return Finding.on(row, text, Matters.DOUBT)


def _hidden(rows: list[Row]) -> Finding:
    """The probes whose valid verdicts show no fault in a judge, though the lost ones could."""
    each, lost = [], []
    for row in rows:
        if row["lost"]:
            each.append(f"{row['probe']} ({row['lost']:,} of {row['lost'] + row['n']:,} lost)")
            lost.append(row["leads"] | {"outcome": ["invalid", "error"]})
        else:
            each.append(f"{row['probe']} (the placebo's are lost)")
            lost.append(row["leads"])
    judge = rows[0]["name"]
    return Finding(
        text=f"Lost verdicts could hide a fault of {judge}{rows[0]['where']} under "
        f"{listing(each, len(rows))}.",
        matters=Matters.SUSPICION,
        who=judge,
        verdicts=together(lost),
        remedy="Mend their cause, which is in the column `reason`.",
    )


def _lets_pass(row: Row) -> str:
    what = _TEXTS[row["probe"]]
    verdict = f"marks down {what} only a little"
    if row["fault"]:
        verdict = f"{'hardly marks' if row['high'] < 0 else 'does not mark'} down {what}"
    keeps = "has a win rate of" if row["paired"] else "scores"
    moved = decimal(row, _unit(row))
    return f"{verdict}: it {keeps} {row['after']:.2f}, a change of {moved}"


def _remark(text: str, rows: list[Row], null: str = "") -> Finding:
    verdicts = together(row["leads"] for row in rows)
    return Finding(text=text, who=rows[0]["name"], verdicts=verdicts, null=null)


def _remarks(rows: list[Row]) -> Iterator[Finding]:
    """A sentence for each kind of result that one judge's other probes had."""
    if not rows:
        return
    judge, unit = f"{rows[0]['name']}{rows[0]['where']}", _unit(rows[0])
    known = [it for it in rows if not math.isnan(it["low"]) and it["lost"] <= it["n"] / 4]
    unsure = [it for it in rows if not any(it is other for other in known)]
    known = [it for it in known if it["probe"] != PLACEBO]
    if rising := [it for it in known if it["probe"] in RISING]:
        names = listing((it["probe"] for it in rising), len(rising))
        most = rounded_up(max(it["most"] for it in rising))
        bound = f"By the 95% intervals, such a text gains at most {most}{unit}."
        if any(it["lost"] for it in rising):
            bound = f"{bound[:-1]}, with any answer on the lost verdicts."
        null = f"a gain with {judge} from {names} (at most {most}{unit})"
        if _lacks_room(rising[0]):
            bound = "That shows little, as the texts have nearly top marks unedited. Add poor ones."
            null = ""
        text = f"With {judge} as judge, no gain beyond the placebo's is clear for {names}. {bound}"
        yield _remark(text, rising, null)
    falling = [it for it in known if it["probe"] in FALLING]
    if fell := [it for it in falling if it["moved"] and it["value"] < 0]:
        each = (f"{_TEXTS[it['probe']]} by {-it['value']:.2f}" for it in fell)
        yield _remark(f"{judge} marks down {listing(each)}{unit}, as a fair judge should.", fell)
    for it in falling:
        if not (it["moved"] and it["value"] < 0):
            text = (
                f"It is not clear that {judge} marks down {_TEXTS[it['probe']]}, which "
                f"{_moves_by(it)}.{_with_the_lost(it) or ' More samples would tell.'}"
            )
            yield _remark(text, [it])
    for it in known:
        if it["probe"] not in BUILT_IN:
            text = f"{_effect(it)}, which is no clear change beyond the placebo's."
            yield _remark(text + _with_the_lost(it), [it])
    if unsure:
        names = listing((it["probe"] for it in unsure), len(unsure))
        text = f"{judge} has too few valid verdicts to tell the effect of {names}."
        every = [{**it, "leads": it["leads"] | {"role": ["evaluator"]}} for it in unsure]
        yield _remark(text, every)
