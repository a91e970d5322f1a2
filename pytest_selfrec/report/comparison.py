"""Comparing two runs, or two levels of one, and writing the comparison."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from pytest_selfrec.analysis.compare import Comparison, compare
from pytest_selfrec.analysis.doubts import LENGTH, doubts
from pytest_selfrec.analysis.labels import (
    Key,
    listing,
    meanings_by_setting,
    setting_labels,
    setting_words,
)
from pytest_selfrec.analysis.summary import described
from pytest_selfrec.analysis.verdicts import by_study, condition_names
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.errors import InputError, suggest
from pytest_selfrec.core.files import write_atomically
from pytest_selfrec.core.text import one_line, plural
from pytest_selfrec.report import plots, text
from pytest_selfrec.report.blocks import Block, Dots, Matrix, Part, Plot, Section, Table, by_setting
from pytest_selfrec.report.findings import (
    ADD_LENGTHS,
    NO_LENGTHS,
    Finding,
    Matters,
    Row,
    assessed,
    change,
    decimal,
    rounded_up,
)
from pytest_selfrec.report.general import glossary
from pytest_selfrec.report.identities import comparable
from pytest_selfrec.report.page import Page, write_page
from pytest_selfrec.report.plots import dot_plots
from pytest_selfrec.report.tables import write_csv
from pytest_selfrec.stats.frames import records

_COLUMNS = ["metric", "a", "b", "value", "low", "high", "n", "samples", "p", "q", "doubt"]
_MEANINGS = {
    "a": "the figure in A, on the samples that both sides have",
    "b": "the same in B",
    "value": "B less A",
    "doubt": "what else could explain a change, which is then not called clear",
}
_PLOTTED = 3
"""The most telling metrics have pictures, and so has any other with a clear change."""
_MOST_FIGURES = 12
_MOST_BOUNDS = 4
_MOST_NAMED = 6
_FEWEST_ALIKE = 3
"""So many judges that all move one way have a sentence of their own."""


def compare_runs(
    tables: Sequence[pd.DataFrame], paths: Sequence[Path], levels: str | None
) -> Comparison:
    """Compare two runs, or one with itself. ``levels``, as ``tags=UT,AT``, picks each side's."""
    a, b = comparable(tables, paths) if len(tables) > 1 else (tables[0], tables[0])
    if levels is None:
        return compare(a, b, _only_judges(a, b))
    name, _, listed = (part.strip() for part in levels.partition("="))
    wanted = [level.strip() for level in listed.split(",")]
    if len(wanted) != 2 or wanted[0] == wanted[1]:
        raise InputError(f"--levels is {levels!r}. Give two levels, as in tags=UT,AT.")
    chosen = _at_level(a, paths[0], name, wanted[0]), _at_level(b, paths[-1], name, wanted[1])
    if name == "evaluator":  # The other judges stay, as some figures rest on them.
        return compare(a, b, wanted)
    return compare(*chosen, _only_judges(a, b))


def _only_judges(*sides: pd.DataFrame) -> list[str]:
    """Two runs of one judge each are about those two, whatever they are called."""
    names = [
        side.loc[~side["role"].isin(["bystander", "truth"]), "evaluator"].unique() for side in sides
    ]
    alone = [str(judges[0]) for judges in names if len(judges) == 1]
    return alone if len(set(alone)) == 2 else []


def _at_level(table: pd.DataFrame, path: Path, name: str, level: str) -> pd.DataFrame:
    if name not in (names := ["suite", "evaluator", *condition_names(table)]):
        raise InputError(f"{path}: there is no condition {name!r}. {suggest(name, names)}")
    if level not in (levels := sorted(table[name].unique())):
        raise InputError(f"{path}: no verdict has {name} {level!r}. {suggest(level, levels)}")
    return table[table[name] == level]


def comparison_table(comparison: Comparison) -> pd.DataFrame:
    """The rows of ``compare.csv``."""
    return _listed(comparison, comparison.differences.join(doubts(comparison)))


def _listed(comparison: Comparison, found: pd.DataFrame) -> pd.DataFrame:
    return described(found[["setting", "evaluator", "generator", *_COLUMNS]], comparison.settings)


def write_comparison(comparison: Comparison, names: tuple[str, str], out: Path) -> str:
    """Write ``compare.csv``, ``compare.html``, ``compare.md`` and figures; return the findings."""
    found = comparison.differences.join(doubts(comparison))
    write_csv(_listed(comparison, found), out / "compare.csv")
    words, labels = _words(comparison), setting_labels(comparison.settings, comparison.rows)
    key = Key.of(comparison.rows, labels, words)
    order = list(dict.fromkeys([*key.metrics, *sorted(set(found["metric"]))]))
    rows, known = assessed(found, 0), meanings_by_setting(comparison.rows)
    rows = rows.assign(
        series=rows["setting"].map(words),
        code=rows["setting"].map(labels),
        meaning=[known[it["setting"]].get(it["metric"], it["metric"]) for it in records(rows)],
        turn=rows["metric"].map(order.index),
        doubted=rows["clear"] & (rows["doubt"] != ""),
        clear=rows["clear"] & (rows["doubt"] == ""),
    ).sort_values(["turn", "setting"], kind="stable")
    clear = rows.groupby("metric", sort=False)["clear"].any()
    pictured = {*clear.index[:_PLOTTED], *clear.index[clear]}
    sections = [
        _section(rows[rows["metric"] == metric], metric in pictured)
        for metric in sorted(clear.index, key=lambda metric: not clear[metric])
    ]
    unpaired = [
        f"Left out, with no counterpart: {plural(count, 'verdict')} of {side}."
        for count, side in zip(comparison.left_out, "AB", strict=True)
        if count
    ]
    judges = comparison.contrast.get("evaluator")
    shares = {name for study, _ in by_study(comparison.rows) for name in study.share_metrics}
    clear_changes = [*_shared_changes(rows, shares), *_changes(rows, judges)]
    opening = Section(
        findings=[*clear_changes, *_in_doubt(rows, judges), *_the_rest(rows, judges)],
        warnings=unpaired,
    )
    page = Page(
        title="selfrec comparison: what changed from A to B",
        subtitle=_sides(comparison, names),
        parts=[Part(sections=[opening, *sections, glossary(comparison.rows, found)])],
        key=key,
    )
    write_page(page, out / "compare.html", _MOST_FIGURES)
    with write_atomically(out / "compare.md") as stream:
        # A sentence names only a few changes, and Markdown cannot fold the rest under it.
        counted = [str(part) for it in page.opening()["Findings"] for part in it.parts]
        lists = {**page.sentences(), "Those changes, one by one": counted}
        stream.write(text.markdown(f"{page.title}. {page.subtitle}", lists, (), None))
    findings = "\n".join(one_line(line, 1000) for line in page.sentences()["Findings"])
    return "\n".join([one_line(page.subtitle, 1000), "", text.wrapped(findings), *unpaired])


def _words(comparison: Comparison) -> Mapping[int, str]:
    """Each setting's name, without the conditions in which the sides differ."""
    differing = comparison.rows.columns.intersection(list(comparison.contrast)).difference(
        ["evaluator"]
    )
    return setting_words(comparison.rows.assign(**dict.fromkeys(differing, "")))


def _sides(comparison: Comparison, names: tuple[str, str]) -> str:
    a, b = names
    sides = [f"Both sides are from {a}." if a == b else f"A is {a}, and B is {b}."]
    for name, levels in comparison.contrast.items():
        a, b = (_explained(comparison.rows, name, level) for level in levels)
        sides.append(f"{name}: {a} in A, {b} in B.")
    return " ".join([*sides, "Every change is measured on the samples that both have."])


def _explained(rows: pd.DataFrame, name: str, level: str) -> str:
    known = [study.vocabulary() for study, _ in by_study(rows)]
    phrases = (
        it.levels[name].get(level) or it.codes.get(level) for it in known if name in it.levels
    )
    return f"{level} ({phrase})" if (phrase := next(filter(None, phrases), "")) else level


def _shared_changes(rows: pd.DataFrame, shares: Collection[str]) -> Iterator[Finding]:
    """A sentence for each figure that moved one way for every judge, and clearly for most."""
    overall = rows[(rows["generator"] == ALL) & (rows["evaluator"] != ALL)]
    for (_, metric), part in overall.groupby(["setting", "metric"], sort=False):
        is_shared = part["side"].nunique() == 1 and part["clear"].mean() > 0.5
        if len(part) < _FEWEST_ALIKE or not is_shared:
            continue
        found = sorted(records(part), key=lambda it: -abs(it["value"]))
        first, sizes = found[0], [abs(found[at]["value"]) for at in (-1, 0)]
        if metric in shares and sizes[0] >= 0.005:
            ends, unit = [f"{100 * size:.0f}" for size in sizes], " percentage points"
        else:
            ends, unit = [f"{size:.2g}" for size in sizes], ""
        each = listing((f"{change(it)} for {it['evaluator']}" for it in found), _MOST_NAMED)
        sentence = (
            f"For all {len(found)} judges ({first['series']}), the {first['meaning']} "
            f"{'rose' if first['value'] > 0 else 'fell'}, by {' to '.join(dict.fromkeys(ends))}"
            f"{unit}: {each}."
        )
        if unclear := [it["evaluator"] for it in found if not it["clear"]]:
            sentence += f" That is clear for all but {listing(unclear)}."
        parts = _each(found, None, counted=found)
        yield Finding(text=sentence, matters=Matters.RESULT, is_clear=True, weight=4, parts=parts)


def _changes(rows: pd.DataFrame, judges: tuple[str, str] | None) -> Iterator[Finding]:
    """A sentence for each judge and setting with a clear change, its most telling one first."""
    for _, part in _news(rows[rows["clear"]]).groupby(["setting", "evaluator"], observed=True):
        found = records(part)
        told = [it for it in found if it["metric"] == found[0]["metric"]][:4]
        others = sorted(found[len(told) :], key=lambda it: it["generator"] != ALL)
        rest = listing(map(_briefly, others), _MOST_NAMED)
        sentence = (
            f"{_judge(found[0], judges)}, the {found[0]['meaning']} {listing(map(_moved, told))}."
        )
        if rest:
            sentence += f" Other clear changes: {rest}."
        yield Finding(
            text=sentence,
            matters=Matters.RESULT,
            is_clear=True,
            weight=1 + part["size"].max(),
            parts=_each(found, judges, counted=others),
        )


def _each(rows: list[Row], judges: tuple[str, str] | None, *, counted: list[Row]) -> list[Finding]:
    """A sentence on each change, if there are more of the ``counted`` than a sentence names."""
    if len(counted) <= _MOST_NAMED:
        return []
    return [Finding(text=f"{_judge(it, judges)}, the {it['meaning']} {_moved(it)}.") for it in rows]


def _in_doubt(rows: pd.DataFrame, judges: tuple[str, str] | None) -> Iterator[Finding]:
    """A sentence for each judge and setting with changes that something else may explain."""
    doubted = _news(rows[rows["doubted"]])
    for _, part in doubted.groupby(["setting", "evaluator", "doubt"], observed=True):
        first, *rest = records(part)
        text = f"{_judge(first, judges)}, the {first['meaning']} {_moved(first)}."
        if first["doubt"] == LENGTH:
            text += f" That is not clear, as one side or both lack lengths. {NO_LENGTHS}"
            matters, remedy = Matters.HINT, ADD_LENGTHS
        else:
            text += (
                f" That is not clear: {plural(first['lost'], 'invalid or failed verdict')} could "
                "explain it, as lost verdicts need not be typical."
            )
            matters, remedy = Matters.DOUBT, ""
        if rest:
            text += f" The same doubt holds for {listing(map(_briefly, rest), _MOST_NAMED)}."
        parts = _each([first, *rest], judges, counted=rest)
        yield Finding(text=text, matters=matters, remedy=remedy, parts=parts)


def _news(rows: pd.DataFrame) -> pd.DataFrame:
    """Some changes, the most telling first, less those for one rival that ``all`` shows too."""
    keys = ["setting", "evaluator", "metric", "side"]
    overall = (rows["generator"] == ALL).groupby([rows[key] for key in keys]).transform("any")
    rows = rows[(rows["generator"] == ALL) | ~overall.astype(bool)]
    size = rows["lead"] / rows[["a", "b"]].abs().max(axis=1).clip(lower=1)
    return rows.assign(size=size).sort_values(["turn", "size"], ascending=[True, False])


def _judge(row: Row, judges: tuple[str, str] | None) -> str:
    who = "Over all judges" if row["evaluator"] == ALL else f"For {row['evaluator']}"
    if judges:
        who = "From the judge {} to {}".format(*judges)
    return f"{who} ({row['series']})"


def _moved(row: Row) -> str:
    rival = "" if row["generator"] == ALL else f" on {row['generator']}"
    way = "rose" if row["value"] > 0 else "fell"
    return f"{way}{rival} from {row['a']:.2f} to {row['b']:.2f}, a change of {decimal(row)}"


def _briefly(row: Row) -> str:
    rival = "" if row["generator"] == ALL else f" on {row['generator']}"
    return f"its {row['meaning']}{rival} ({row['value']:+.2f})"


def _the_rest(rows: pd.DataFrame, judges: tuple[str, str] | None) -> Iterator[str]:
    """A count of the figures with no clear change, and how far the most telling can have moved."""
    is_told = rows["clear"] | rows["doubted"]
    rest = rows[~is_told]
    if not len(rest):
        return
    others = "the other " if len(rest) < len(rows) else ""
    text = f"No change is clear in {others}{plural(len(rest), 'figure')}."
    if lucky := int((rest["lead"] > 0).sum()):
        text += f" Of those, {lucky:,} would be clear if tested alone."
    # A bound on one rival's figure would seem to deny the clear change in another's.
    figure = [rows[key] for key in ("setting", "evaluator", "metric")]
    moved = is_told.groupby(figure, observed=True).transform("any")
    steady = rows[~moved.astype(bool)].dropna(subset=["low", "high"])
    steady = steady[steady["turn"] == steady["turn"].min()]
    if (steady["generator"] == ALL).any():
        steady = steady[steady["generator"] == ALL]
    if len(steady):
        steady = steady[steady["meaning"] == steady["meaning"].iloc[0]]
        text += f" By the 95% intervals, the {steady['meaning'].iloc[0]} {_bounds(steady, judges)}."
    yield text


def _bounds(rows: pd.DataFrame, judges: tuple[str, str] | None) -> str:
    """``moved by at most 0.01 for a (preference)``, with the loosest bounds first."""
    reach = rows[["low", "high"]].abs().max(axis=1)
    each = reach.groupby([rows["evaluator"], rows["series"]], observed=True).max()
    bounds = []
    for row in records(each.sort_values(ascending=False, kind="stable").reset_index(name="most")):
        who = "from {} to {}".format(*judges) if judges else f"for {row['evaluator']}"
        bounds.append(f"{rounded_up(row['most'])} {who} ({row['series']})")
    text = f"moved by at most {listing(bounds[:_MOST_BOUNDS])}"
    if len(bounds) > _MOST_BOUNDS:
        text += f", and by no more in {plural(len(bounds) - _MOST_BOUNDS, 'other such figure')}"
    return text


def _section(rows: pd.DataFrame, pictured: bool) -> Section:
    metric = rows["metric"].iloc[0]
    meaning = rows["meaning"].iloc[0] if rows["meaning"].nunique() == 1 else metric
    overall = rows[rows["generator"] == ALL]
    blocks: list[Block] = []
    if pictured:
        dots = Dots(points=overall, axis="B less A", reference=0, reference_name="no change")
        blocks += dot_plots(f"{metric}-difference", f"The change in each judge's {meaning}", dots)
        if overall["evaluator"].nunique() > 2:
            blocks.append(_scatter(metric, meaning, overall))
        most = max(0.5, rows["value"].abs().max())
        blocks += [
            Matrix(
                title=f"The change by author ({cells['series'].iloc[0]})",
                cells=cells,
                scale=(-most, 0, most),
            )
            for _, cells in by_setting(rows)
            if len(set(cells["generator"]) - {ALL}) > 1
        ]
    frame = rows[["evaluator", "generator", *_COLUMNS[1:]]]
    frame.insert(0, "setting", rows["code"])
    blocks.append(
        Table(name=f"difference-{metric}", title="Every difference", frame=frame, columns=_MEANINGS)
    )
    title = metric.replace("_", " ").capitalize() if meaning == metric else meaning.capitalize()
    return Section(title=title, text=f"The metric {metric}.", blocks=blocks)


def _scatter(metric: str, meaning: str, rows: pd.DataFrame) -> Plot:
    points = pd.DataFrame(
        {"x": rows["a"], "y": rows["b"], "name": rows["evaluator"], "series": rows["series"]}
    )
    title = f"Each judge's {meaning} on the shared samples"
    chart = plots.Chart(title=title, x="A", y="B", diagonal=True)
    return Plot(kind=f"{metric}-a-b", title=title, draw=partial(plots.scatter, points, chart))
