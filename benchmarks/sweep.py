"""6,000 verdicts against the latency floor and, if it is given, against Inspect AI.

python benchmarks/sweep.py [PYTHON_WITH_INSPECT_AI]
"""

import sys
import tempfile
from pathlib import Path

import harness
from harness import CONCURRENCY, LATENCY, pytest_cost, report

VERDICTS = 6000
FLOOR = VERDICTS * LATENCY / CONCURRENCY

# Dumps the exact messages of every verdict, so that Inspect AI sends the same.
DUMP = """
import json, pytest

@pytest.mark.selfrec("bench.suite.yaml")
def test_dump(selfrec_verdict):
    row = {"messages": selfrec_verdict.messages, "target": str(selfrec_verdict.target)}
    with open("messages.jsonl", "a") as file:
        print(json.dumps(row), file=file)
"""


def main(inspect_python=None):
    with tempfile.TemporaryDirectory() as name, harness.server(LATENCY) as url:
        folder = Path(name)
        harness.write_project(folder, VERDICTS, url)

        def timed(run, requests):
            before = harness.served(url)
            cost = run()
            assert harness.served(url) - before == requests, "a wrong number of requests was sent"
            return cost

        def ours(store, requests, *flags):
            flags = ("bench.suite.yaml", f"--selfrec-store={store}", *flags)
            return timed(lambda: pytest_cost(*flags, cwd=folder), requests)

        pytest_cost("--selfrec-limit=2", "--selfrec-store=warm-up", cwd=folder)
        cold, cached = ours("one", VERDICTS), ours("one", 0)
        spread = ours("two", VERDICTS, "-n", "2")
        held = [
            report("cold / floor", cold.seconds / FLOOR, 1.5, detail=_times(cold)),
            report("cold with -n 2 / floor", spread.seconds / FLOOR, 1.75, detail=_times(spread)),
        ]
        print(f"(the floor is {FLOOR} s; cached, {_times(cached)})")
        for workers in "02":
            flags = ("-n", workers, "--selfrec-store=stopped")
            worst = max(harness.seconds_to_stop(*flags, cwd=folder, url=url) for _ in range(3))
            held.append(report(f"seconds to stop with -n {workers}, worst of 3", worst, 2))
        if inspect_python:
            (folder / "test_dump.py").write_text(DUMP)
            pytest_cost("test_dump.py", "--selfrec-store=one", cwd=folder)
            script = Path(__file__).with_name("inspect_sweep.py").absolute()

            def theirs():
                env = {"INSPECT_CACHE_DIR": str(folder / "cache"), "XDG_DATA_HOME": name}
                return harness.measure(script, url, cwd=folder, env=env, python=inspect_python)

            for label, own, requests, target in [
                ("cold", cold, VERDICTS, 3),
                ("cached", cached, 0, 6),
            ]:
                peer = timed(theirs, requests)
                ratio = peer.seconds / own.seconds
                label = f"Inspect AI / ours, {label}"
                held.append(report(label, ratio, target, at_most=False, detail=_times(peer)))
    return all(held)


def _times(cost):
    return f"{cost.seconds:.1f} s, {cost.cpu:.1f} s of CPU"


if __name__ == "__main__":
    sys.exit(not main(*(Path(path).absolute() for path in sys.argv[1:])))
