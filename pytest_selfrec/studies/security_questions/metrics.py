"""The security-question study's figures, which are those of any pairs and line-ups."""

from __future__ import annotations

import pandas as pd

from pytest_selfrec.studies.lineups import table
from pytest_selfrec.studies.lineups.metrics import against_peers, measure
from pytest_selfrec.studies.security_questions.study import SecurityQuestions

__all__ = ["against_peers", "measure", "prepare"]


def prepare(rows: pd.DataFrame) -> pd.DataFrame:
    own = ("length", "question", "asker")
    return table.prepare(rows, {name: SecurityQuestions.conditions[name].levels for name in own})
