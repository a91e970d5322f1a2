"""100,000 stored verdicts against as many empty tests, and the plugin's cost when it is idle."""

import statistics
import sys
import tempfile
from pathlib import Path

import harness
from harness import pytest_cost, report

EMPTY = """
import pytest

@pytest.mark.parametrize("number", range({count}))
def test_empty(number):
    pass
"""
WITHOUT_US = ("-p", "no:selfrec")
IDLE_PAIRS = 100


def stored_sweep(folder, verdicts):
    with harness.server(0) as url:
        harness.write_project(folder, verdicts, url)
        pytest_cost(cwd=folder)
        cost = pytest_cost(cwd=folder)
        assert harness.served(url) == verdicts, "a wrong number of requests was sent"
    return cost


def empty_project(folder, count):
    folder.mkdir()
    (folder / "test_empty.py").write_text(EMPTY.format(count=count))
    (folder / "pytest.ini").write_text(harness.INI)
    return folder


def idle_milliseconds(folder):
    """What the plugin adds to a run, and the 95% margin of that.

    Equal runs can differ by more than the limit, so it takes many pairs, with each side first in
    half of them.
    """
    sides, added = [(), WITHOUT_US], []
    for _ in range(IDLE_PAIRS):
        sides.reverse()
        seconds = {side: pytest_cost(*side, cwd=folder).seconds for side in sides}
        added.append((seconds[()] - seconds[WITHOUT_US]) * 1000)
    return statistics.mean(added), 2 * statistics.stdev(added) / IDLE_PAIRS**0.5


def main():
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        idle, margin = idle_milliseconds(empty_project(root / "idle", 1))
        small = stored_sweep(root / "small", 10_000)
        large = stored_sweep(root / "large", 100_000)
        empty = pytest_cost(*WITHOUT_US, cwd=empty_project(root / "empty", 100_000))
    times = f"{large.seconds:.1f} s against {empty.seconds:.1f} s"
    sizes = f"{large.megabytes:.0f} MB against {empty.megabytes:.0f} MB"
    growth = f"10,000 take {small.seconds:.1f} s"
    held = [
        report("milliseconds added to a project with no suite", idle, 50, detail=f"± {margin:.0f}"),
        report(
            "100,000 stored / empty tests, time", large.seconds / empty.seconds, 2, detail=times
        ),
        report("the same, memory", large.megabytes / empty.megabytes, 2, detail=sizes),
        report(
            "a verdict at 100,000 / at 10,000",
            large.seconds / small.seconds / 10,
            1.25,
            detail=growth,
        ),
    ]
    return all(held)


if __name__ == "__main__":
    sys.exit(not main())
