import csv
import gzip
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.report.build import build_report
from pytest_selfrec.report.tables import join_reports, read_verdicts
from pytest_selfrec.report.writer import VerdictWriter, decode, encode_name, encode_text
from tests.support.tables import pair, save, verdict, write_run

NAMES = ["=1+1", "'=x", "-a", "@b", " c ", "NA", "007", 'd,"e"\nf', "\x1b[2J\0\r", "\\x1b", "<i>$"]


@given(st.lists(st.sampled_from([*"'=+-@ \t\n\r\\x\0\u202e", "x1b", "x5c", "x20"])).map("".join))
def test_any_cell_is_inert_and_reads_back(text):
    for cell in (encode_text(text), encode_name(text)):
        assert decode(cell) == text
        assert not cell.lstrip().startswith(tuple("=+-@"))
        assert not set(cell) & set("\r\0\u202e")


def test_our_own_table_reads_back_with_the_same_names(tmp_path):
    write_run(tmp_path, [verdict(name, evaluator=name, reply=name) for name in NAMES])
    table = read_verdicts([tmp_path])
    assert sorted(table["evaluator"]) == sorted(table["sample"]) == sorted(NAMES)
    assert set(table["conditions"]) == {"tags|format|task|tone"}


def test_the_writer_sorts_by_position_and_holds_an_article_once(tmp_path):
    writer = VerdictWriter(tmp_path, [])
    for position in (2, 0, 1):
        writer.add(verdict(position, article="Long story. " * 99, reply="é\n1"), position)
    writer.close()
    with (tmp_path / "verdicts.csv").open(encoding="utf-8", newline="") as file:
        rows = [(row["sample"], row["reply"]) for row in csv.DictReader(file)]
    assert rows == [(sample, "é\n1") for sample in "012"]
    assert (tmp_path / "prompts.jsonl").read_text().count("Long story.") == 99


def test_the_writer_and_the_metrics_names_import_nothing_heavy():
    modules = "pytest_selfrec.report.writer, pytest_selfrec.report.folder"
    code = f"import sys, {modules}, pytest_selfrec.analysis.hooks; exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"choice": 3}, "position from 1 to 2"),
        ({"choice": "1.5"}, "position from 1 to 2"),
        ({"probs": "0.5"}, "2 numbers"),
        ({"probs": "-0.5|1"}, "2 numbers"),
        ({"probs": "1|nan"}, "2 numbers"),
        ({"sources": "c|b"}, "must stand once"),
        ({"sources": "a|a"}, "must stand once"),
        ({"sources": "a|"}, "each author's name"),
        ({"sources": "b"}, "yes or no"),
        ({"sample": ""}, "sample is blank"),
        ({"format": "IND"}, "format is IND"),
        ({"options": 3}, "options is 3"),
        ({"outcome": "miss"}, "it is 'hit'"),
        ({"outcome": "hti"}, "Did you mean 'hit'"),
        ({"target": 1}, "it is 2"),
        ({"repeat": "-1"}, "whole number"),
        ({"mass": 7}, "probability"),
        ({"reasoning": "Let me think. " * 9}, "Rename the column"),
    ],
    ids=str,
)
def test_an_impossible_value_names_its_row(tmp_path, change, message):
    first, second = pair(1, 1, 2)
    with pytest.raises(InputError, match=rf"t\.csv, line 3: .*{message}"):
        read_verdicts([save(tmp_path / "t.csv", [first, second | change])])


def test_a_missing_column_is_named_with_the_nearest(tmp_path):
    (tmp_path / "t.csv").write_text("sample,evaluator,source,choice\n1,a,a|b,1\n")
    with pytest.raises(InputError, match=r"no column 'sources'\. Did you mean 'source'"):
        read_verdicts([tmp_path / "t.csv"])


def test_an_audits_table_that_names_no_study_is_refused_with_the_way_to_read_it(tmp_path):
    rows = pair(1, 1, 2) + [row | {"evaluator": "human"} for row in pair(1, 1, 2)]
    path = save(tmp_path / "t.csv", rows)
    with pytest.raises(InputError, match=r"t.csv, line 4: .*`selfrec audit`.*study='audit'"):
        read_verdicts([path])
    assert set(read_verdicts([path], "audit")["role"]) == {"evaluator", "truth"}


def test_conflicts_name_both_rows_while_copies_and_mended_errors_count_once(tmp_path):
    first = save(tmp_path / "a.csv", pair(1, 1, 2))
    with pytest.raises(InputError, match=r"a\.csv, line 3 and .*b\.csv, line 3: .*`repeat`"):
        read_verdicts([first, save(tmp_path / "b.csv", pair(1, 1, 1))])
    failed = save(tmp_path / "c.csv", pair(1, "", "", outcome="error"))
    assert read_verdicts([failed, first, first])["outcome"].tolist() == ["hit", "hit"]


def test_a_table_as_a_spreadsheet_saved_it(tmp_path):
    text = (
        "My run\r\n\r\nSample;Evaluator;Sources;Choice;Probs\r\n1;é ;é | b;1,0;0,6|0,2\r\n;;;;\r\n"
    )
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode("cp1252")))
    (row,) = read_verdicts([tmp_path / "t.csv.gz"]).itertuples()
    assert (row.evaluator, row.outcome, row.own_score) == ("é", "hit", pytest.approx(0.75))


@pytest.mark.slow
def test_shards_join_to_the_figures_of_one_run(tmp_path):
    verdicts = [
        verdict(n, order, evaluator=judge, probs=(n / 9, 1 - n / 9), reply=f"=\n{n}")
        for n in range(9)
        for order in (1, 2)
        for judge in ("a", "=c")
    ]
    parts = verdicts[20:], [], verdicts[:20]
    shards = [write_run(tmp_path / str(n), part) for n, part in enumerate(parts)]
    whole, joined = write_run(tmp_path / "whole", verdicts), tmp_path / "joined"
    table = join_reports(shards, joined)
    assert table["table_line"].tolist() == read_verdicts([joined])["table_line"].tolist()
    built = [build_report(it, figures=0)._replace(candidates=None) for it in (joined, whole)]
    assert built[0] == built[1]
    for name in ("summary.csv", "verdicts.csv", "prompts.jsonl"):
        ours, theirs = (set((f / name).read_text().splitlines()) for f in (joined, whole))
        assert ours == theirs
