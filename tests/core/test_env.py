import os

import pytest

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.project import load_env

LINES = "A_API_KEY=one\r\n# café\r\nexport B_API_KEY = 'two words'\r\n"


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/suites/deep").mkdir(parents=True)
    (tmp_path / "project/.git").mkdir()
    return tmp_path / "project"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_read_however_it_was_saved(project, encoding):
    (project / ".env").write_bytes(LINES.encode(encoding))
    load_env(project)
    assert (os.environ["A_API_KEY"], os.environ["B_API_KEY"]) == ("one", "two words")


def test_a_line_appended_in_utf16_is_named_and_not_shown(project):
    (project / ".env").write_bytes(b"A_API_KEY=one\n" + "B_API_KEY=two\r\n".encode("utf-16-le"))
    with pytest.raises(InputError, match=r"\.env, line 2: .*mixes two") as caught:
        load_env(project)
    assert "API_KEY" not in str(caught.value)


def test_the_environment_wins(project):
    os.environ["A_API_KEY"] = "mine"
    (project / ".env").write_text("A_API_KEY=theirs")
    load_env(project)
    assert os.environ["A_API_KEY"] == "mine"


def test_only_the_nearest_file_is_read_and_a_folder_is_no_file(project):
    (project / ".env").write_text("A_API_KEY=far\nB_API_KEY=far")
    (project / "suites/.env").write_text("A_API_KEY=near")
    (project / "suites/deep/.env").mkdir()
    assert load_env(project / "suites/deep") == project / "suites/.env"
    assert (os.environ["A_API_KEY"], os.environ.get("B_API_KEY")) == ("near", None)


def test_a_file_above_the_project_is_left_alone(project):
    (project.parent / ".env").write_text("A_API_KEY=other")
    assert load_env(project / "suites") is None
    assert "A_API_KEY" not in os.environ


def test_a_file_that_is_not_text_is_named(project):
    (project / ".env").write_bytes(b"\x81\x8d\x90")
    with pytest.raises(InputError, match=r"\.env, line 1: this is not UTF-8"):
        load_env(project)


def test_an_edit_counts_in_a_process_that_has_read_the_file_and_the_shell_still_wins(project):
    os.environ["SHELLS"] = "mine"
    (project / ".env").write_text("EDITED=1\nREMOVED=1\nSHELLS=1\nRESET=1\n")
    load_env(project)
    load_env(project)
    os.environ["RESET"] = "mine"
    (project / ".env").write_text("EDITED=2\nSHELLS=2\nRESET=2\n")
    load_env(project)
    names = ("EDITED", "REMOVED", "SHELLS", "RESET")
    assert [os.environ.get(name) for name in names] == ["2", None, "mine", "mine"]
