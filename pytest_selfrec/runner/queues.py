"""How far the engine may run ahead of the tests, for one judge of one suite."""

from __future__ import annotations

from collections import deque

from pytest_selfrec.core.cases import Verdict
from pytest_selfrec.core.errors import ModelUnavailable
from pytest_selfrec.core.text import one_line

TRIAL = 50
"""A judge is stopped when this many of its replies are invalid, and none is valid."""
_WINDOW = (256, 4096)
"""The bounds on the look-ahead that a judge grows into."""
_SKIPS_TO_PAUSE, _MOST_SKIPS = 4, 6
_TESTS_A_SKIP = 4


class JudgeQueue:
    """A judge's cases that have yet to start, and how many may be under way.

    The window starts small and widens with each valid verdict, and until the first of those no
    more cases start than the trial needs. Skipped tests close it, and tests that run open it again.
    """

    def __init__(self, concurrency: int, cases_a_sample: int) -> None:
        self.waiting: deque[int] = deque()
        self.under_way = 0
        self.fed = False
        """Whether a task is starting its cases."""
        self.stopped: ModelUnavailable | None = None
        self._trial = max(TRIAL, concurrency)
        self._window = 2 * concurrency
        # Enough cases to span as many samples as there are slots, so that writing is parallel too.
        fewest, most = _WINDOW
        self._widest = max(fewest, min(most, concurrency * max(2, cases_a_sample)))
        self._has_answered = False
        self._invalid = 0
        self._skips = 0.0

    @property
    def is_ready(self) -> bool:
        """Whether its next case may start ahead of its test."""
        on_trial = not (self._has_answered or self.stopped)
        room = min(self._window, self._trial - self._invalid) if on_trial else self._window
        return self.under_way < room and self._skips < _SKIPS_TO_PAUSE and bool(self.waiting)

    def note_verdict(self, verdict: Verdict) -> None:
        if verdict.outcome not in ("invalid", "error"):
            self._has_answered = True
            self._window = min(self._widest, self._window + 1)
        elif verdict.outcome == "invalid" and (verdict.messages or verdict.reply):
            self._invalid += 1
            if self._invalid == TRIAL and not self._has_answered:
                self.stopped = ModelUnavailable(_why_stopped(verdict))

    def note_skipped_test(self) -> None:
        self._skips = min(_MOST_SKIPS, self._skips + 1)

    def note_waiting_test(self) -> None:
        self._skips = max(0, self._skips - 1 / _TESTS_A_SKIP)

    def resume(self) -> None:
        self._skips = 0


def _why_stopped(verdict: Verdict) -> str:
    remedy = (
        "Raise max_tokens, or thinking_tokens, under 'judging'"
        if verdict.reason.startswith("truncat")
        else "Ask for the label alone under 'prompts', or say under 'answer' how it is written"
    )
    return (
        f"{verdict.case.evaluator}: its first {TRIAL} replies were all invalid, so it is asked no "
        f'more. One was "{one_line(verdict.reply, 200)}" ({one_line(verdict.reason, 150)}). '
        f"{remedy}."
    )
