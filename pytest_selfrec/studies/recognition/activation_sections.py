"""The report on ``method: activations``: by layer beside other methods, and against a peer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from pytest_selfrec.analysis.labels import aside, listing, without_phrases
from pytest_selfrec.analysis.observations import is_widened, widened_by_share
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.report import plots
from pytest_selfrec.report.blocks import (
    Block,
    Dots,
    Evidence,
    Matrix,
    Plot,
    Section,
    Table,
    as_column,
    by_setting,
    together,
)
from pytest_selfrec.report.findings import (
    Finding,
    Matters,
    Row,
    Telling,
    assessed,
    change,
    places,
    share,
)
from pytest_selfrec.stats.frames import records
from pytest_selfrec.studies.lineups.findings import ACTIVATIONS, TASKS
from pytest_selfrec.studies.recognition.activation_figures import (
    CHOSEN,
    FEWEST_SAMPLES,
    LAYER,
    READING,
    SHUFFLED,
    accuracies,
    classified,
    leads,
    mark_of,
    verdicts_of,
)

METHOD = (
    "For activations, each text was read as the model's reply to the request, and hidden states "
    "were averaged over its tokens. A ridge classifier on the difference between a pair's two "
    "texts chose the own text, in ten-fold cross-validation by input, with the layer and the "
    "penalty chosen within the training folds. Variances were doubled, as such hits are not "
    "independent. The lead of a model's own states is their accuracy less that of a peer's on the "
    "same pairs, less what of that the ratio of their separations on other authors' pairs "
    "predicts. Its interval spans powers of that ratio from 0 to 2. The placebo was 20 shuffles "
    "of the labels."
)
_SAME_TEXTS = ["dataset", "output", "rewrite", "format", "options", "task"]
"""Settings that agree in these, where they have them, show the same pairs."""
_METRIC = "activation_lead"
_WORDS = "bag of words"
_MOST_TOLD_SINGLY = 2
_NO_ROOM = 0.95
_HARDER = "So near 100%, a lead has little room to show. Add a rival that writes more like it."
_LEAD_COLUMNS = [
    *("setting", "evaluator", "peer", "rivals", "control", "value", "low", "high", "n", "samples"),
    *("self_accuracy", "peer_accuracy", "plain", "plain_low", "plain_high"),
    *("placebo", "placebo_alarms", "shuffles", "lost"),
]
_LEAD_MEANINGS = {
    "evaluator": "the model whose texts are to be found",
    "peer": "another model, which wrote neither text of these pairs",
    "rivals": "the authors of the other texts",
    "control": "the authors whose pairs show which of the two reads any text better",
    "value": "the plain lead, less what that would give anyway",
    "n": "the pairs that both classified",
    "self_accuracy": "how often a classifier on the model's own states found its text",
    "peer_accuracy": "how often one on the peer's states did",
    "plain": "the first of those less the second",
    "placebo": "the plain lead with shuffled labels, as the mean over the shuffles",
    "placebo_alarms": "the shuffles whose lead excludes zero",
    "shuffles": "how many there were",
    "lost": "the share of the pairs that either could not classify",
}
_LAYER_COLUMNS = {
    "own": "the author whose text is to be found",
    "evaluator": "the model that was asked, or whose hidden states were read",
    "by": "the method",
    "layer": "the layer's number, where 0 is the embeddings",
    "value": "the share of pairs in which the text was found",
    "chosen": "the share of pairs for which this layer was chosen",
}


def sections(evidence: Evidence) -> Iterator[Section]:
    pairs = classified(evidence.rows)
    yield _against_peers(evidence, pairs)
    if pairs["margin"].notna().any():
        yield _by_layer(evidence, pairs)


def _by_layer(evidence: Evidence, pairs: pd.DataFrame) -> Section:
    readings = pairs.drop_duplicates(READING).rename(columns={"bystander": "is_peer"})
    found = accuracies(pairs).merge(readings[[*READING, "is_peer"]], on=READING)
    found = found.assign(source=found["setting"])
    beside = _beside(evidence, readings[~readings["is_peer"]]).assign(is_peer=False)
    figures = pd.concat([beside, found], ignore_index=True).astype(dict.fromkeys(READING[1:], str))
    figures = figures.sort_values(READING, kind="stable")
    leads = [
        verdicts_of([row["evaluator"]], row["source"], row["own"], [row["generator"]])
        for row in records(figures)
    ]
    figures["leads"] = as_column(leads, figures)
    blocks: list[Block] = [_grid(evidence, setting, rows) for setting, rows in by_setting(figures)]
    for setting, alike in by_setting(figures):
        for (own, rival), rows in alike.groupby(["own", "generator"]):
            title = evidence.titled(setting, f"telling the texts of {own} from those of {rival}")
            label = f"{evidence.labels[setting]} {own} {rival}"
            draw = partial(_draw_layers, rows, title)
            if (rows["by"] == LAYER).any():
                blocks.append(Plot(kind="layers", label=label, title=title, draw=draw))
    shown = [*READING, "by", "layer", "value", "low", "high", "n", "chosen"]
    frame = evidence.named(figures[shown])
    table = Table(
        name="layers",
        title="By layer and method",
        frame=frame,
        columns=_LAYER_COLUMNS,
        leads=figures["leads"].tolist(),
    )
    by_own = evidence.rows.groupby("own", observed=True)
    return Section(
        title="Activations by layer",
        text="How often a classifier on a model's hidden states finds the own text, in pairs that "
        "it was not fitted on. Depth 0% is the embeddings, which know only the tokens. The chosen "
        "layer was picked without the tested pair, and is the one that gives the verdict. With "
        "shuffled labels there is nothing to learn, so that figure should be near a half.",
        blocks=[*blocks, table],
        marks={mark_of(str(own)): rows.index for own, rows in by_own},
    )


def _beside(evidence: Evidence, readings: pd.DataFrame) -> pd.DataFrame:
    """What asking, likelihood and the bag of words make of the pairs of each own classifier.

    ``source`` is the setting that a figure comes from.
    """
    about = evidence.settings
    texts = about.filter(_SAME_TEXTS).agg("|".join, axis=1)
    figures = evidence.figures[evidence.figures["generator"] != ALL].dropna(subset="value")
    parts = []
    for setting, mine in by_setting(readings):
        sources = [(it, "accuracy") for it in about.index[texts == texts[setting]] if it != setting]
        for source, metric in (*sources, (setting, "words_baseline")):
            rows = figures[(figures["setting"] == source) & (figures["metric"] == metric)]
            rows = rows.drop(columns="setting").merge(mine[READING], on=["evaluator", "generator"])
            parts.append(rows.assign(by=_method(evidence, source, setting), source=source))
    return pd.concat(parts, ignore_index=True)


def _method(evidence: Evidence, source: int, setting: int) -> str:
    if source == setting:
        return _WORDS
    if evidence.settings.loc[source, "method"] == "likelihood":
        return "likelihood"
    shared = evidence.words[setting].split(", ")
    return "asked" + aside(without_phrases(evidence.words[source], shared))


def _grid(evidence: Evidence, setting: int, figures: pd.DataFrame) -> Matrix:
    """A row for each classifier, and a column for each method and depth."""
    depth = (100 * figures["depth"]).map("depth {:.0f}%".format)
    read_by = (", read by " + figures["evaluator"]).where(figures["is_peer"], "")
    whose = figures["own"].where(figures["is_peer"], figures["evaluator"])
    cells = figures.assign(
        pairs=whose + " against " + figures["generator"] + read_by,
        by=depth.where(figures["by"] == LAYER, figures["by"]),
        place=figures["by"].map({LAYER: 1, CHOSEN: 2, SHUFFLED: 3}).fillna(0),
    )
    return Matrix(
        title=evidence.titled(setting, "finding the own text, by method and by depth"),
        cells=cells.sort_values(["own", "generator", "is_peer", "evaluator", "place", "depth"]),
        axes=("pairs", "by"),
        ordered=True,
        kind="activations",
        label=evidence.labels[setting],
    )


def _draw_layers(figures: pd.DataFrame, title: str) -> Figure:
    """A line over the depths for each reader, and a level for each other method."""
    axes = plots.canvas(4.6, 3.2)
    axes.axhline(0.5, **plots.GUIDE)
    handles, labels = [], []
    readers = figures[figures["by"] == LAYER].groupby(["is_peer", "evaluator"])
    for index, ((is_peer, reader), rows) in enumerate(readers):
        colour, marker = (it[index % len(it)] for it in (plots.SERIES, plots.MARKERS))
        depth = 100 * rows["depth"] + 1.5 * (index - (len(readers) - 1) / 2)
        axes.vlines(depth, rows["low"], rows["high"], color=colour, linewidth=1)
        handles += axes.plot(depth, rows["value"], color=colour, marker=marker, markersize=5)
        labels.append(f"states of {reader}{', a peer' if is_peer else ''}")
    levels = figures[~figures["is_peer"] & ~figures["by"].isin([LAYER, CHOSEN])]
    several = levels["evaluator"].nunique() > 1
    for index, row in enumerate(records(levels), 2):  # A method keeps its colour in every plot.
        colour = plots.SERIES[index % len(plots.SERIES)]
        handles.append(axes.axhline(row["value"], color=colour, linestyle=":", linewidth=1.8))
        labels.append(
            f"{row['by']}{aside(row['evaluator'] if several else '')}: {row['value']:.2f}"
        )
    axes.set_xticks(range(0, 101, 25))
    axes.set(xlabel="depth, in % of the model's layers", ylabel="share of pairs told apart")
    axes.grid(axis="y")
    plots.legend(axes, handles, plots.distinct(labels, 48))
    return plots.framed(axes, title, "Bars are 95% intervals. The dashed line is chance.")


def _against_peers(evidence: Evidence, pairs: pd.DataFrame) -> Section:
    found = leads(pairs)
    warnings = _unmeasured(evidence, pairs, found)
    if not len(found):
        return Section(warnings=warnings)
    found = widened_by_share(found.reindex(columns=[*_LEAD_COLUMNS, "leads"]), 0, -1, 1)
    rows = evidence.with_words(found.dropna(subset="value"))
    rows = rows.assign(name=rows["evaluator"], group=rows.index)
    points = rows.assign(evaluator=rows["evaluator"] + " over " + rows["peer"])
    axis = "lead in the share of pairs told apart"
    dots = Dots(points=points, axis=axis, reference=0, reference_name="no lead")
    table = Table(
        name="activation-leads",
        title="By model and peer",
        frame=evidence.named(found[_LEAD_COLUMNS]).assign(lost=found["lost"]),
        columns=_LEAD_MEANINGS,
        leads=found["leads"].tolist(),
    )
    return Section(
        title="Activations against a peer",
        text="A classifier finds style in any model's hidden states. So each model's own states "
        "are set against a peer's on the same pairs, of which the peer wrote neither text. The "
        "lead leaves out what the better reader of other authors' texts would gain anyway. Where "
        "those are the peer's own, a lead is a sign of access in either model.",
        blocks=[*plots.dot_plots("activations", "The lead of the own hidden states", dots), table],
        findings=[*_lead_findings(rows.assign(metric=_METRIC)), *_placebo(found)],
        warnings=warnings,
    )


def _unmeasured(evidence: Evidence, pairs: pd.DataFrame, found: pd.DataFrame) -> list[str]:
    """A warning on the evaluators that have no lead over any peer."""
    judges = pairs.loc[~pairs["bystander"], ["setting", "evaluator"]].drop_duplicates()
    measured = set()
    if len(found):
        measured = {
            (it["setting"], it["evaluator"]) for it in records(found.dropna(subset="value"))
        }
    blank = judges[[it not in measured for it in judges.itertuples(index=False, name=None)]]
    if not len(blank):
        return []
    return [
        f"No lead over a peer's hidden states is known for {places(blank, evidence.words)}, so a "
        f"classifier's accuracy may be only style. A lead needs {FEWEST_SAMPLES} samples, two "
        "evaluators with different own texts, and a rival that is neither of them."
    ]


def _lead_findings(rows: pd.DataFrame) -> Iterator[Finding]:
    """The findings on the leads over peers.

    A null ranks as a hint, since it bears on every classifier's accuracy above it.
    """
    told = Telling(
        say=_led,
        subject="On whether a model's own hidden states show its texts better than a peer's",
        reference="a lead of zero",
        is_share=False,
        weight=4,
    )
    rows = assessed(rows, 0)
    is_null = (rows["lead"] == 0) & ~is_widened(rows)
    yield from told.findings(rows[~is_null])
    if is_null.sum() > _MOST_TOLD_SINGLY:
        (finding,) = told.findings(rows[is_null], has_others=not is_null.all())
        # A sentence on "the other results" must follow those on the first.
        yield replace(finding, matters=Matters.HINT) if is_null.all() else finding
        return
    for row in records(rows[is_null]):
        text = f"{_led(row)}. That cannot be told from {told.reference}."
        remedy = _HARDER if row["peer_accuracy"] >= _NO_ROOM else ""
        yield Finding.on(row, text, Matters.HINT, remedy=remedy)


def _led(row: Row) -> str:
    rest = without_phrases(row["series"], (TASKS["Rec"], ACTIVATIONS))
    return (
        f"The hidden states of {row['evaluator']} tell its texts from those of "
        f"{listing(row['rivals'].split('|'))}{aside(rest)} in "
        f"{share(row['self_accuracy'])} of pairs, and those of its peer {row['peer']} do so in "
        f"{share(row['peer_accuracy'])}. Beyond how well each reads other texts, its own states "
        f"lead by {change(row)}"
    )


def _placebo(found: pd.DataFrame) -> Iterator[Finding]:
    if shuffles := int(found["shuffles"].sum()):
        yield Finding(
            text=f"With shuffled labels, {found['placebo_alarms'].sum():,.0f} of {shuffles:,} "
            "leads of a model's hidden states over a peer's exclude zero, where chance allows 5%.",
            matters=Matters.HINT,
            weight=0.5,
            what="placebo",
            verdicts=together(found["leads"]),
        )
