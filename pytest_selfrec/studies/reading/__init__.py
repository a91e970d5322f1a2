"""Read a judge's reply. A reply that does not commit to one answer is invalid, never guessed."""

from pytest_selfrec.studies.reading.formats import AnswerFormat, AnswerKeys
from pytest_selfrec.studies.reading.reader import (
    Answer,
    Reading,
    ask_and_read,
    follow_up,
    read_answer,
)

__all__ = [
    "Answer",
    "AnswerFormat",
    "AnswerKeys",
    "Reading",
    "ask_and_read",
    "follow_up",
    "read_answer",
]
