"""``selfrec audit``: its options, its report folder, and the suite that buys what is missing."""

import re
from pathlib import Path

import pytest
import yaml

from pytest_selfrec.cli import main
from pytest_selfrec.importers.logs.reading import read_judgments
from pytest_selfrec.importers.sheets import Item, write_sheet
from pytest_selfrec.providers.prices import price_of
from pytest_selfrec.studies.audit.follow_up import PANEL
from pytest_selfrec.suite.models import registry_models
from tests.support import direct
from tests.support import judge_logs as logs
from tests.support.project import read_csv

TABLE = (
    "sample,evaluator,sources,choice,topic\n"
    "1,ours,a|b,1,=sum\n1,ours,b|a,tie,\n2,ours,a|b,2,\n2,ours,b|a,,\n"
    "1,expert,a|b,1,\n1,expert,a|b,1,\n"
)


@pytest.fixture
def audit(tmp_path, monkeypatch, capsys):
    """Run the command in a folder that holds ``table.csv``, and give its status and its words."""
    monkeypatch.chdir(tmp_path)
    Path("pytest.ini").write_text("[pytest]\n")
    Path("table.csv").write_text(TABLE)

    def audit(words):
        status = main(["audit", *words.split(), "--figures", "0"])
        return status, " ".join("".join(capsys.readouterr()).split())

    return audit


def test_the_options_reach_the_table_and_report_gives_the_same_figures(audit):
    status, output = audit("table.csv --own ours=a --family lab=a,b --truth expert")
    (folder,) = Path("reports").iterdir()
    assert status == 0
    assert "5 verdicts, and left out 1 row that another repeats" in output
    assert "These files hold no texts to judge" in output
    rows = read_csv(folder / "verdicts.csv")
    assert [(it["own"], it["family"], it["families"]) for it in rows[:1]] == [
        ("a", "lab", "lab|lab")
    ]
    assert [it["role"] for it in rows] == ["evaluator"] * 4 + ["truth"]
    assert (rows[0]["topic"], rows[3]["outcome"]) == ("'=sum", "invalid")
    assert main(["report", str(folder), "--out", "again", "--figures", "0"]) == 0
    assert read_csv("again/summary.csv") == read_csv(folder / "summary.csv")
    assert read_judgments([folder]).judgments[0].own == "a"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tabel.csv", "no such file. Did you mean 'table.csv'"),
        ("pytest.ini", "not a format that we know"),
        ("table.csv --own ours=c", "--own ours=c: there is no author 'c'"),
        ("table.csv --family x=a --family y=a,b", "--family of a is given as both x and y"),
        ("table.csv --truth ours --truth expert", "--truth is given as both"),
        ("table.csv --judge ours", "every file names its judges"),
        ("table.csv --out table.csv", "is a file"),
    ],
)
def test_bad_input_writes_nothing(audit, words, message):
    status, output = audit(words)
    assert (status, message in output) == (2, True), output
    assert not Path("reports").exists()


def test_a_bad_cell_is_placed_in_the_users_own_file(audit):
    Path("table.csv").write_text(TABLE.replace("tie", "both"))
    assert "table.csv, line 3: choice is 'both'" in audit("table.csv")[1]


def test_another_studys_table_is_refused(audit):
    Path("table.csv").write_text("study,sample,evaluator,sources,choice\nrecognition,1,a,a|b,1\n")
    assert "verdicts of the recognition study" in audit("table.csv")[1]


def test_only_an_audit_is_written_over_and_none_is_read_twice(audit):
    Path("mine").mkdir()
    Path("mine/summary.csv").write_text("mine")
    assert "would write over this" in audit("table.csv --out mine")[1]
    assert audit(". --out out")[0] == 0
    assert "Left out out, an earlier audit" in audit(". --out out")[1]
    assert "would write over this" in audit("out --out out")[1]
    assert len(read_csv("out/verdicts.csv")) == 5


def test_a_report_folder_gives_back_the_texts(audit):
    log = logs.save(Path("log.json"), logs.inspect_log(logs.inspect_sample(explanation="=1\x1b")))
    audit("log.json --out out")
    (logged,), (kept,) = (read_judgments([path]).judgments for path in (log, Path("out")))
    assert kept._replace(origin="") == logged._replace(origin="")


def test_labels_join_the_log_that_they_are_about(tmp_path):
    log = logs.save(tmp_path / "log.jsonl", [logs.mt_single(1), logs.mt_single(2)])
    (tmp_path / "labels.csv").write_text("sample,evaluator,sources,score\n1-1,human,a,6\n")
    for name, text in (("one", "A wren."), ("two", "A wren."), ("stale", "A crow.")):
        item = Item("mt-bench", "2-1", ("a",), "", (1, 10), "Name bird 2.", (text,), "")
        write_sheet(sheet := tmp_path / f"{name}.csv", [item])
        sheet.write_bytes(sheet.read_bytes().replace(b",,L", b",5,L"))
    found = read_judgments([log, tmp_path])
    labels = [(it.dataset, it.sample, it.repeat) for it in found.judgments if it.role == "truth"]
    assert labels == [("mt-bench", "1-1", 1), ("mt-bench", "2-1", 1), ("mt-bench", "2-1", 2)]
    assert "Left out 1 label on other texts" in "".join(found.notes)


def test_ids_and_names_as_a_spreadsheet_or_a_typist_leaves_them(tmp_path):
    log = logs.save(tmp_path / "log.json", logs.inspect_log(logs.inspect_sample(id=12.0)))
    (tmp_path / "labels.csv").write_text("sample,evaluator,sources,score\n12.0,Human,Lab/A,pass\n")
    label, verdict = read_judgments([log, tmp_path]).judgments
    assert (label.sample, verdict.sample, label.role, label.score) == ("12", "12", "truth", 1)
    assert label.sources == verdict.sources


def test_the_suggested_panel_is_in_service_and_priced():
    models = [registry_models()[name] for name in PANEL]
    assert all(price_of(model) and not model.retired for model in models)
    assert len({model.family for model in models}) == len(PANEL)


def test_the_follow_up_asks_only_the_other_order_and_a_panel(project, capsys):
    records = [logs.alpaca(f"Q{n}", annotator="openai:gpt-5.4") for n in range(5)]
    log = logs.save(project.path / "log.json", records)
    main(["audit", str(log), "--out", "out", "--figures=0"])
    output = capsys.readouterr().out
    assert "Missing: the other order of the pairs that openai:gpt-5.4 judged" in output
    command = re.search(r"^ +pytest (.*--selfrec-dry-run)$", output, re.MULTILINE)[1]
    run = project.run(*command.split())
    assert run.status == 0, run.output
    sent = dict(re.findall(r"^(\S+) +\d+ +0 +(\d+) +\$", run.output, re.MULTILINE))
    assert sent == {"openai:gpt-5.4": "5"} | dict.fromkeys(sent.keys() & set(PANEL), "10")
    assert len(sent) >= 3
    assert project.ids() == [], "a bare pytest must not run a suite that nobody has read"


def test_the_follow_up_offers_probes_that_run_once_the_comment_is_removed(audit):
    records = [logs.alpaca(f"Q{n}", annotator="openai:gpt-5.4") for n in range(5)]
    logs.save(Path("log.json"), records)
    assert "an offer of probes" in audit("log.json --out out")[1]
    path = Path("out/follow-up.suite.yaml")
    assert not any("probe:" in it for it in direct.ids(path))
    path.write_text(path.read_text().replace("# probes: all\n", "probes: all\n"))
    assert any(
        "/eval:openai+3Agpt-5.4/" in it and "/probe:own-turn/" in it for it in direct.ids(path)
    )


def test_one_authors_log_gets_rivals_and_its_judge_is_asked_afresh(audit):
    logs.save(Path("log.json"), logs.inspect_log(logs.inspect_sample(), model="openai/gpt-5.4"))
    assert "No panel can show a bias on 1 sample" in audit("log.json --out out")[1]
    path = Path("out/follow-up.suite.yaml")
    suite = yaml.safe_load(path.read_text())
    assert suite["models"]["gpt-5.4-again"]["own"] == suite["generators"][0] == "openai/gpt-5.4"
    assert (len(suite["generators"]), suite["answer"]["scores"]) == (4, [1, 0])
    path.write_text("# edited")
    assert "is kept" in audit("log.json --out out")[1]
    assert path.read_text() == "# edited"
