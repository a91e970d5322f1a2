import json

import pytest

from pytest_selfrec.cli import main


@pytest.fixture
def tree(tmp_path):
    """Write files under a folder that stands for a checkout of self-rec-framework."""

    def write(files):
        for name, content in files.items():
            path = tmp_path / "old" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content, indent=4)
            path.write_text(text, encoding="utf-8")
        return tmp_path / "old"

    return write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new"


@pytest.fixture
def run_import(out, capsys):
    """Run the command, check its exit status, and return all that it printed."""

    def run(*arguments, status=0):
        code = main(["import", *map(str, arguments), "--out", str(out)])
        printed = "".join(capsys.readouterr())
        assert code == status, printed
        return printed

    return run
