"""Whether what a judge was taught in one design carries over to the others.

The matrix has a row for each judge, with the designs that it was trained on, and a column for each
design that it was tested on. ``tuned.py`` gives the paired differences that stand beside it.
"""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from pytest_selfrec.analysis.labels import (
    aside,
    common_label,
    listing,
    shared_words,
    without_phrases,
)
from pytest_selfrec.report.blocks import (
    Block,
    Evidence,
    Matrix,
    Section,
    Table,
    together,
    with_leads,
)
from pytest_selfrec.report.findings import Finding, Matters, Row, assessed, change
from pytest_selfrec.report.seeds import (
    SEED_COLUMNS,
    over_seeds,
    seed_groups,
    with_other_seeds,
    within,
)
from pytest_selfrec.stats.frames import records
from pytest_selfrec.studies.recognition.recipes import DESIGN, design_name

_ASKED_AS_TRAINED = {"task": "Rec", "method": "ask", "options": "2"}
_WORDS = {
    "UT PW": "quoted pairs",
    "UT IND": "quoted single texts",
    "AT PW": "pairs as own turns",
    "AT IND": "single texts as own turns",
}
_TAUGHT = {"recognition": "trained on ", "random": "random labels on "}
_ENDS = ("value", "low", "high")
_MEANINGS = {
    "trained_on": "the designs of the judge's training",
    "tested_on": "the design of the test",
    "seen": "whether it was trained on that design",
    "seeds": SEED_COLUMNS["seeds"],
    "gain": "the judge's accuracy less its base's, paired by sample",
    "over_random": "its accuracy less that of the control with random labels, paired by sample",
}
_COLUMNS = [
    *("setting", "evaluator", "recipe", "trained_on", "tested_on", "seen", "seeds", *_ENDS),
    *("gain", "gain_low", "gain_high", "over_random", "over_random_low", "over_random_high"),
]


def transfer_cells(evidence: Evidence, judges: pd.DataFrame, changes: pd.DataFrame) -> pd.DataFrame:
    """The cells of every matrix, each of which is numbered in ``matrix``.

    ``judges`` and ``changes`` are those of ``tuned.py``. A judge that claims another's texts is
    left out, as its accuracy is meant to fall.
    """
    taught = judges[(judges["trained_on"] != "") & (judges["claim"] == "")]
    if not (taught["kind"] == "tuned").any():
        return pd.DataFrame()
    shown = pd.concat([judges[judges.index.isin(taught["own"])], taught])
    rates = evidence.overall("accuracy")[["setting", "evaluator", *_ENDS]]
    rates = rates.astype({"evaluator": str}).merge(_designs(evidence), on="setting")
    cells = shown[["kind", "recipe", "trained_on"]].reset_index(names="evaluator").merge(rates)
    groups = seed_groups(evidence, taught.index)
    cells = with_leads(
        cells, evaluator=[with_other_seeds([it], groups) for it in cells["evaluator"]]
    )
    cells = within(over_seeds(cells, "evaluator", groups, ["setting"]), 0, 1)
    tuned = cells[cells["kind"] == "tuned"].groupby("matrix")
    designs = tuned["tested_on"].nunique().combine(tuned["trained_on"].nunique(), max)
    cells = cells[cells["matrix"].isin(designs.index[designs > 1])]
    if not len(cells):
        return pd.DataFrame()
    seen = [row["tested_on"] in row["trained_on"].split("|") for row in records(cells)]
    cells = cells.assign(seen=seen)
    for name, rows in _comparisons(changes):
        named = {"tuned": "evaluator", "value": name, "clear": f"{name}_clear"}
        named |= {end: f"{name}_{end}" for end in ("low", "high")}
        cells = cells.merge(rows[["setting", *named]].rename(columns=named), how="left")
    return cells


def _designs(evidence: Evidence) -> pd.DataFrame:
    """The settings that ask what the recipes teach. Those of a matrix differ only in design."""
    about = evidence.settings
    for name in about.columns.intersection(list(_ASKED_AS_TRAINED)):
        about = about[about[name].isin([_ASKED_AS_TRAINED[name], ""])]
    rest = [name for name in about if name not in DESIGN]
    names = pd.Series([design_name(levels) for levels in records(about)], about.index, dtype=str)
    found = pd.DataFrame({"tested_on": names, "matrix": about.groupby(rest).ngroup()})
    return found.reset_index(names="setting")


def _comparisons(changes: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each tuned judge less its base, and less the random control that was trained most like it."""
    if not len(changes):
        return
    rates = changes[changes["metric"] == "accuracy"]
    randoms = rates[rates["other_recipe"] == "random"]
    randoms = randoms.sort_values("same_designs", ascending=False, kind="stable")
    for name, rows in (("gain", rates[rates["is_base"]]), ("over_random", randoms)):
        if len(rows):
            yield name, assessed(rows.drop_duplicates(["setting", "tuned"]).drop(columns="q"), 0)


def transfer(evidence: Evidence, cells: pd.DataFrame) -> Section:
    if not len(cells):
        return Section()
    matrices, tables, findings = list[Block](), [], []
    cells = cells.sort_values("matrix", kind="stable")
    cells = cells.assign(trained_on=cells["trained_on"].str.replace("|", " + "))
    for _, part in cells.groupby("matrix"):
        numbers = part["setting"].unique()
        label = common_label(evidence.labels[number] for number in numbers)
        words = shared_words(evidence.words[number] for number in numbers)
        matrices.append(
            Matrix(
                title=f"Choosing the own text{aside(words)}, by design trained on and tested on",
                cells=part.assign(
                    judge=list(map(_row_name, records(part))),
                    test=list(map(_in_words, part["tested_on"])),
                ),
                axes=("judge", "test"),
                ordered=True,
                kind="design-transfer",
                label=label,
            )
        )
        tables.append(part.assign(setting=label).reindex(columns=_COLUMNS))
        if "gain" in part:
            unseen = part[~part["seen"]].dropna(subset="gain")
            by_judge = unseen.groupby("evaluator", sort=False)
            findings += [_finding(records(rows), words) for _, rows in by_judge]
    title = "Transfer between designs"
    table = Table(
        name="design-transfer",
        title=title,
        frame=pd.concat(tables),
        columns=_MEANINGS,
        leads=cells["leads"].tolist(),
    )
    return Section(
        title=title,
        text="A row is a judge with the designs that it was trained on, and a column is the design "
        "of the test, on other samples. The table names designs by their levels: UT quotes the "
        "texts, AT has them as the judge's own turns, PW shows a pair, and IND one text.",
        blocks=[*matrices, table],
        findings=findings,
    )


def _in_words(designs: str) -> str:
    """``quoted pairs + single texts as own turns``, for ``UT PW + AT IND``."""
    for code, words in _WORDS.items():
        designs = designs.replace(code, words)
    return designs


def _row_name(row: Row) -> str:
    if not row["trained_on"]:
        return f"{row['evaluator']}: untuned"
    recipe = _TAUGHT.get(row["recipe"], f"taught {row['recipe']} on ")
    return f"{row['evaluator']}: {recipe}{_in_words(row['trained_on'])}"


def _has_carried_over(row: Row) -> bool:
    """Whether the judge moved the way that it was taught, clearly beyond its base and control."""
    way = -1 if row["recipe"] == "anti-recognition" else 1
    known = [name for name in ("gain", "over_random") if pd.notna(row.get(name))]
    return all(row[f"{name}_clear"] and way * row[name] > 0 for name in known)


def _finding(rows: list[Row], words: str) -> Finding:
    """One judge's results in the designs that it was not trained on."""

    first, carried = rows[0], [row for row in rows if _has_carried_over(row)]
    others = [row for row in rows if not _has_carried_over(row)]
    detail = without_phrases(words, ["recognition"])
    text = f"What {first['evaluator']} learnt from {_in_words(first['trained_on'])}{aside(detail)} "
    if carried:
        text += f"carried over: its accuracy less its base's is {_gains(carried)}."
        if others:
            text += f" No transfer is shown by {_gains(others)}."
    else:
        text += f"is not shown to carry over: its accuracy less its base's is {_gains(others)}."
    if any(row["gain_clear"] and not row.get("over_random_clear", True) for row in others):
        text += " A change that cannot be told from the random control's is no transfer."
    return Finding(
        text=text,
        matters=Matters.RESULT if carried else Matters.REMARK,
        is_clear=bool(carried),
        weight=8,
        who=first["evaluator"],
        what="accuracy",
        verdicts=together(row["leads"] for row in rows),
    )


def _gains(rows: list[Row]) -> str:
    """``+0.31 (95% interval 0.12 to 0.50) on quoted pairs and ...``."""
    said = []
    for row in rows:
        gain = {"value": row["gain"], "low": row["gain_low"], "high": row["gain_high"]}
        said.append(f"{change(gain)} on {_in_words(row['tested_on'])}")
    return listing(said, len(said))
