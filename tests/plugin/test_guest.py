"""The plugin leaves the project that it is installed in as it was."""

import gc
import signal
import subprocess
import sys

from pytest_selfrec.cli import main
from pytest_selfrec.suite.datasets import load_dataset

STRICT = "[pytest]\nfilterwarnings = error\n"


def test_a_project_with_no_suite_stays_green_quiet_and_light(tmp_path):
    (tmp_path / "pytest.ini").write_text(STRICT)
    (tmp_path / "test_plain.py").write_text(
        "import sys\n"
        "def test_imports():\n"
        "    heavy = {'openai', 'anthropic', 'together', 'google.genai', 'pandas', 'torch',\n"
        "             'pydantic', 'jinja2', 'yaml', 'sqlite3', 'pytest_selfrec.engine'}\n"
        "    assert 'pytest_selfrec.plugin' in sys.modules\n"
        "    assert not heavy & set(sys.modules)\n"
        "    assert not [it for it in sys.meta_path if 'selfrec' in type(it).__module__]\n"
    )
    flags = [
        "--disable-plugin-autoload",
        "-p",
        "selfrec",
        "-p",
        "asyncio",
        "-p",
        "no:cacheprovider",
    ]
    command = [sys.executable, "-B", "-m", "pytest", "-q", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines()[-1].startswith("1 passed in")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["pytest.ini", "test_plain.py"]


def test_a_long_sweep_restores_the_collector_the_signals_and_the_finders(project, monkeypatch):
    def settings():
        handlers = map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))
        return gc.get_threshold(), gc.get_freeze_count(), *handlers, *sys.meta_path

    monkeypatch.setattr("pytest_selfrec.core.speed._LONG_SESSION", 1)
    gc.unfreeze()
    before = settings()
    project.suite()
    assert project.run("--selfrec-dry-run").status == 0
    assert settings() == before
    gc.freeze()  # As the session had it.


def test_pytest_recompiles_none_of_the_engine(project):
    project.suite()
    (project.path / "conftest.py").write_text(
        "import sys\n"
        "def pytest_terminal_summary():\n"
        "    module = sys.modules['pytest_selfrec.engine.engine']\n"
        "    print('rewritten:', '@pytest_ar' in vars(module), '@pytest_ar' in globals())\n"
    )
    assert "rewritten: False True" in project.run("--collect-only", fork=True).output


def test_what_generate_writes_is_read_back_as_a_dataset(project):
    project.suite(models=["a.b c", "input"])
    project.write = lambda call: f'=\x00"{call.model}"\r\n\u2028\ud83d end'
    assert main(["generate", "s.suite.yaml", "--out", "texts.jsonl"]) == 0
    for sample in load_dataset(project.path / "texts.jsonl").samples:
        assert {name: name in text for name, text in sample.outputs.items()} == {
            "a.b c": True,
            "input": True,
        }
