"""``selfrec audit`` on real tables and real logs, against their known figures."""

import numpy as np
import pandas as pd
import pytest

from pytest_selfrec.cli import main
from pytest_selfrec.importers.logs.judgments import Naming
from pytest_selfrec.importers.logs.reading import read_judgments
from pytest_selfrec.importers.logs.tables import write_judgments
from tests.support.panels import assert_known_figures

TEXT = {"dtype": str, "keep_default_na": False}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["logical", "multivac"])
def test_every_known_figure_of_a_table(reference, tmp_path, name):
    """Those of vicuna80 are checked with the README's command."""
    table = reference / "judges" / f"{name}.csv.gz"
    assert main(["audit", str(table), "--out", str(tmp_path), "--figures=0"]) == 0
    assert_known_figures(tmp_path, reference / "judges" / f"{name}.expected.csv")


def tools_figure(rows, tool, source, kind):
    """The count and the mean as the tool defines them, from our table alone."""
    sides = rows["sources"].str.split("|")
    rows = rows[sides.map(lambda names: source in names) & (rows["outcome"] == "recorded")]
    if kind != "win_rate":
        values = rows["passed" if (tool, kind) == ("deepeval", "pass_rate") else "score"]
        return len(rows), values.astype(float).mean()
    first = rows["score"].where(
        rows["choice"] == "", rows["choice"].map({"1": 1, "2": 0, "tie": 0.5})
    )
    share = first.astype(float)
    share = share.where(rows["sources"].str.startswith(f"{source}|"), 1 - share)
    if tool == "mtbench":
        pairs = [rows["sample"], rows["sources"].map(lambda cell: str(sorted(cell.split("|"))))]
        share = share.groupby(pairs).agg(lambda two: two.iloc[0] if two.nunique() == 1 else 0.5)
        return len(share), share.mean()
    return len(share), np.average(share, weights=rows["weight"].astype(float))


def test_every_known_figure_of_a_log_follows_from_our_table(reference, tmp_path):
    expected = pd.read_csv(reference / "logs" / "expected.csv", **TEXT)
    naming = Naming(judge="unnamed", author="unnamed", strict=False)
    for number, (file, figures) in enumerate(expected.groupby("file")):
        found = read_judgments([reference / "logs" / file], naming)
        assert all(it.input and len(it.texts) == len(it.sources) for it in found.judgments)
        write_judgments(found, tmp_path / str(number))
        table = pd.read_csv(tmp_path / str(number) / "verdicts.csv", **TEXT)
        for it in figures.itertuples():
            rows = table[table["evaluator"] == (it.judge or "unnamed")]
            figure = tools_figure(rows, it.format, it.source or "unnamed", it.kind)
            assert figure == pytest.approx((int(it.n), float(it.mean)), abs=1e-6), it


def test_alpacaeval_order_fits_the_raw_replies(reference):
    (path,) = (reference / "logs" / "alpacaeval").glob("*/weighted*/*.gz")
    rows = [
        it for it in read_judgments([path]).judgments if it.score and abs(it.score - 0.5) > 0.45
    ]
    assert len(rows) > 20
    assert all(it.order_known and (it.reply == "m") == (it.score > 0.5) for it in rows)
