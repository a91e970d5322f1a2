"""The table of self against peer, which several studies fill together."""

import pandas as pd

from pytest_selfrec.analysis.summary import against_peers, summarise
from pytest_selfrec.report.tables import read_verdicts


def test_recognition_joins_the_table_with_its_self_advantage(tmp_path):
    about = {"study": "self-prediction", "evaluator": "a", "sources": "a", "outcome": ""}
    judged = {"study": "recognition", "sources": ["a|b", "b|a"], "choice": "1"}
    predicted = {"target": ["x", "y"], "choice": ["x", "y"]}
    parts = judged, predicted, predicted | {"evaluator": "b"}
    frames = [pd.DataFrame(about | part).rename_axis("sample") for part in parts]
    pd.concat(frames).to_csv(tmp_path / "verdicts.csv")
    rows = read_verdicts([tmp_path])
    summary = summarise(rows)
    cells = summary[summary["metric"] == "first_rate"]
    fitted = cells.assign(metric="self_advantage", value=0.2, low=0.1, high=0.3)
    found = against_peers(rows, pd.concat([summary, fitted]))
    assert found[["study", "model", "peer", "value"]].to_numpy().tolist() == [
        ["recognition", "a", "bystanders", 0.2],
        ["self-prediction", "a", "b", 0],
    ]
