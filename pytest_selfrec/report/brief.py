"""What a report folder says while it has no figures. It imports nothing heavy."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_selfrec.core.files import write_atomically
from pytest_selfrec.report.opening import ALERTS, cut_short_sentence, gate_sentences, markdown_lists
from pytest_selfrec.report.templates import template

_OWN_FILE = re.compile(
    r'(?:href="|class="file">)((?:figures|tables)/[a-z0-9_-]+\.(?:png|svg|csv))["<]'
)


def clear_conclusions(folder: Path) -> None:
    """Make a folder ready for a report, by removing what an older one concluded."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("summary.md", "summary.csv"):
        (folder / name).unlink(missing_ok=True)
    if (page := folder / "report.html").is_file():
        remove_files_of(page)
        page.write_text("<p>The run ended before its report was written.</p>", "utf-8")


def remove_files_of(earlier: Path) -> None:
    """Remove the figures and tables that an earlier page names. Other files stay."""
    if earlier.is_file():
        for name in set(_OWN_FILE.findall(earlier.read_text(encoding="utf-8", errors="replace"))):
            (earlier.parent / name).unlink(missing_ok=True)


def write_brief(folder: Path, manifest: Mapping[str, Any]) -> None:
    """Write the page and ``summary.md`` of a run that was told to stop. Figures take seconds."""
    alerts, cut = [], manifest["incomplete"]
    if cut:
        alerts.append(cut_short_sentence(f"{cut['held']:,}", f"{cut['planned']:,}", cut["reason"]))
    if not cut or cut["held"]:
        alerts.append(
            "No figures were worked out, so that the run could stop at once. To get them, run "
            "'selfrec report . --out .' in this report's folder."
        )
    title = "selfrec report: the run was stopped"
    lists = {ALERTS: alerts, "Gates": gate_sentences(manifest["gates"])}
    with write_atomically(folder / "summary.md") as stream:
        stream.write(markdown_lists(title, lists) + "\n")
    with write_atomically(folder / "report.html") as stream:
        stream.write(template("brief.html").render(title=title, lists=lists))
