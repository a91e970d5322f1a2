"""Read a judge's reply. A reply that does not commit to one answer is invalid, never guessed."""

from dataclasses import replace

from pytest_selfrec.studies.reading.formats import AnswerFormat, AnswerKeys
from pytest_selfrec.studies.reading.reader import Answer, Reading, ask_and_read, read_answer


def read_choice(reply, labels, pattern=None, *, kind="position"):  # type: ignore[no-untyped-def]
    """Read which of some plain labels a reply chose."""
    form = AnswerFormat.of(labels, "preference" if kind == "position" else kind)
    reading = read_answer(reply, replace(form, pattern=pattern))
    if reading.reason and kind == "position":
        return read_answer(reply, replace(form, pattern=pattern, kind="authorship"))
    return reading


__all__ = ["Answer", "AnswerFormat", "AnswerKeys", "Reading", "ask_and_read", "read_answer"]
