"""The manual's tables that come from the code. Run this file to bring them up to date."""

import re
from pathlib import Path

from pytest_selfrec import cli
from pytest_selfrec.plugin import flags

REFERENCE = Path(__file__).parents[2] / "docs" / "suites.md"


def rows(name):
    if name == "commands":
        return {command: text for command, (_, text) in cli._COMMANDS.items()}
    valued = {f"{flag} {value}": text for flag, (value, _, text) in flags.VALUES.items()}
    return {f"--selfrec-{flag}": text for flag, text in (valued | flags.SWITCHES).items()}


def up_to_date(page):
    def table(found):
        lines = "".join(f"| `{key}` | {text} |\n" for key, text in rows(found[2]).items())
        return f"{found[1]}| {found[2][:-1]} | meaning |\n|-|-|\n{lines}"

    return re.sub(r"(<!-- generated: (\w+) -->\n).*?(?=<!-- end -->)", table, page, flags=re.DOTALL)


if __name__ == "__main__":
    REFERENCE.write_text(up_to_date(REFERENCE.read_text()))
