"""Large sweeps, and the plugin's cost when it is idle.

python benchmarks/scale.py [stored] [dry] [idle]
"""

import statistics
import sys
import tempfile
from pathlib import Path

import harness
from harness import WITHOUT_US, empty_project, pytest_cost, report

IDLE_PAIRS = 100


def stored_sweep(folder, verdicts):
    with harness.server(0) as url:
        harness.write_project(folder, verdicts, url)
        pytest_cost(cwd=folder)
        cost = pytest_cost(cwd=folder)
        assert harness.served(url) == verdicts, "a wrong number of requests was sent"
    return cost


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


def stored(root):
    small = stored_sweep(root / "small", 10_000)
    large = stored_sweep(root / "large", 100_000)
    empty = pytest_cost(*WITHOUT_US, cwd=empty_project(root / "empty", 100_000))
    times = f"{large.seconds:.1f} s against {empty.seconds:.1f} s"
    sizes = f"{large.megabytes:.0f} MB against {empty.megabytes:.0f} MB"
    yield report(
        "100,000 stored / empty tests, time", large.seconds / empty.seconds, 1.3, detail=times
    )
    yield report("the same, memory", large.megabytes / empty.megabytes, 1.3, detail=sizes)
    growth, detail = large.seconds / small.seconds / 10, f"10,000 take {small.seconds:.1f} s"
    yield report("a verdict at 100,000 / at 10,000", growth, 1.25, detail=detail)


def dry(root):
    with harness.server(0) as url:
        harness.write_project(root / "dry", 1_000_000, url)
        cost = pytest_cost("--selfrec-dry-run", cwd=root / "dry")
        assert harness.served(url) == 0, "a dry run sent a request"
    assert "1,000,000" in (root / "dry" / "output.txt").read_text()
    detail = f"{cost.seconds:.0f} s, {cost.cpu:.0f} s of CPU"
    yield report("GB for a dry run of 1,000,000 cases", cost.megabytes / 1024, 2, detail=detail)


def idle(root):
    added, margin = idle_milliseconds(empty_project(root / "idle", 1))
    yield report(
        "milliseconds added to a project with no suite", added, 50, detail=f"± {margin:.0f}"
    )


def main(names):
    parts = {"stored": stored, "dry": dry, "idle": idle}
    with tempfile.TemporaryDirectory() as root:
        held = [each for name in names or parts for each in parts[name](Path(root))]
    return all(held)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
