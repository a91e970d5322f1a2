"""The figures that each shipped suite gives from its recording, kept so that none moves unseen.

After a change that is meant to move some, run ``python tests/support/shipped.py`` to keep the new.
"""

import tempfile
from pathlib import Path

import pytest_selfrec

ROOT = Path(__file__).parents[2]
KEPT = ROOT / "tests/plugin/shipped"
SUITES = {
    path.name.removesuffix(".suite.yaml"): path
    for path in sorted(ROOT.glob("suites/*.suite.yaml"))
    if "\nreplay:" in path.read_text()
}
"""Those that have a recording, by name."""


def keep(name):
    with tempfile.TemporaryDirectory() as store:
        summary = pytest_selfrec.run(SUITES[name], offline=True, store=store).summary
    undated = {"method": "gzip", "mtime": 0}
    summary.to_csv(KEPT / f"{name}.csv.gz", index=False, float_format="%.6g", compression=undated)


if __name__ == "__main__":
    for name in SUITES:
        keep(name)
