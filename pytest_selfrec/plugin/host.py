"""The engine's side of the plugin, under xdist in the controller, and what it prints."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pytest

from pytest_selfrec.core.extensions import has_outside_extensions
from pytest_selfrec.core.text import visible
from pytest_selfrec.plugin import TUNING, run_options
from pytest_selfrec.plugin.channel import selections_from, unpack_properties
from pytest_selfrec.runner.ending import Ending
from pytest_selfrec.runner.plans import Plan, RunOptions, Selected, Selections
from pytest_selfrec.runner.process import RunnerProcess
from pytest_selfrec.runner.runner import Answer, Progress, Runner, portable, stopping_at_signals
from pytest_selfrec.runner.service import INTERRUPTED

_MOST_FAILURES_SHOWN = 20
_FEWEST_CASES, _FEWEST_WITH_WORKERS = 10_000, 5_000
"""Fewer do not make up for the second that a process takes to start and load the suites."""


class Terminal:
    """What the run writes among pytest's own output."""

    def __init__(self, config: pytest.Config) -> None:
        self._reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
        self._verbose = config.get_verbosity(pytest.Config.VERBOSITY_TEST_CASES) > 0
        self._times_tests = config.option.durations is not None
        self._file = ""
        with _uncaptured(config):
            self.progress = Progress()
        config.pluginmanager.register(self)

    def say(self, line: str) -> None:
        if self._reporter:
            self._reporter.write_line(visible(line), yellow=True)

    def section(self, lines: Sequence[str]) -> None:
        if self._reporter and lines:
            self._reporter.write_sep("=", "selfrec")
            for line in lines:
                self._reporter.write_line(visible(line))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self, location: tuple[str, int | None, str]) -> None:
        if self._verbose or location[0] != self._file:
            self._file = location[0]
            self.progress.clear()

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        if getattr(report, "when", None) != "call":
            return None
        if self._verbose or not _is_verdict(report):
            self.progress.clear()
            return None
        if hasattr(report, "wasxfail"):
            return "xfailed", "", "XFAIL"
        return report.outcome, "", report.outcome.upper()

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Let go of a verdict's uneventful setup and teardown: a third of a sweep's memory."""
        kept = self._reporter and not self._times_tests and self._reporter.stats.get("")
        if kept and kept[-1] is report and not report.sections and _is_verdict(report):
            kept.pop()

    @contextmanager
    def equal_failures_folded(self) -> Iterator[None]:
        """Show one failed verdict of each kind. Our own section says how many there were."""
        stats = self._reporter.stats
        failed = stats.get("failed")
        if not failed or self._verbose:
            yield
            return
        kinds = {str(report.longrepr): report for report in reversed(failed) if _is_verdict(report)}
        shown = {id(report) for report in list(kinds.values())[-_MOST_FAILURES_SHOWN:]}
        stats["failed"] = [r for r in failed if id(r) in shown or not _is_verdict(r)]
        try:
            yield
        finally:
            stats["failed"] = failed


def _is_verdict(report: pytest.TestReport) -> bool:
    return report.location[2].startswith("verdict[/")


@contextmanager
def _uncaptured(config: pytest.Config) -> Iterator[None]:
    capture = config.pluginmanager.get_plugin("capturemanager")
    if capture is None:
        yield
    else:
        with capture.global_and_fixture_disabled():
            yield


@contextmanager
def _current_test_never_unset() -> Iterator[None]:
    """Leave pytest's variable in the environment between tests, until the engine has closed.

    pytest removes it after each test. Whatever copies the environment just then in another thread
    gets a ``KeyError``, be it an SDK that looks for proxies or a user's function judge.
    """
    name, pop = "PYTEST_CURRENT_TEST", os.environ.pop

    def pop_any_other(key: str, *default: Any) -> Any:
        return os.environ.get(key) if key == name else pop(key, *default)

    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os.environ, "pop", pop_any_other)
            yield
    finally:
        pop(name, None)


def movable_cases(selections: Mapping[Plan, Selected]) -> int:
    """How many cases there are, or 0 if their engine must stay in pytest's process.

    The user's code may need that process. And a child is killed when pytest leaves, so it could
    not be relied on to stop an endpoint.
    """
    if has_outside_extensions():
        return 0
    for suite in (plan.suite for plan in selections):
        if suite.plugins or any(suite.models[name].function for name in suite.keys.models):
            return 0
        if any(model.rents_endpoint for model in suite.models.values()):
            return 0
    return sum(len(each.cases) for each in selections.values())


def _runner_for(
    movable: int, options: RunOptions, say: Callable[[str], None], *, workers: bool
) -> Runner | RunnerProcess:
    """A runner in whichever process suits a run, given its ``movable_cases``."""
    is_long = movable >= (_FEWEST_WITH_WORKERS if workers else _FEWEST_CASES)
    if not is_long or options.engine.dry_run or os.name != "posix" or (os.cpu_count() or 1) < 2:
        return Runner(options, say)
    return RunnerProcess(options, say)


_HOST: pytest.StashKey[Host] = pytest.StashKey()
_lock = threading.Lock()


def host_of(config: pytest.Config, movable: int, *, workers: bool = False) -> Host:
    """The session's host, made at its first use. Under xdist, several threads ask for it.

    ``movable`` counts the cases, if the session runs none of the user's code. Only then may the
    engine leave this process, in which their tests and fixtures could patch things.
    """
    with _lock:
        if _HOST not in config.stash:
            config.stash[_HOST] = Host(config, movable, workers=workers)
    return config.stash[_HOST]


def serve(config: pytest.Config, channel: Any, message: str) -> None:
    """Answer a worker. This runs in execnet's receiving thread, so it must not block."""
    number, method, args = json.loads(message)

    def send(answer: Future[Answer]) -> None:
        try:
            text = json.dumps([number, *portable(answer)])
        except (TypeError, ValueError) as error:  # A plugin's value. The worker must hear.
            text = json.dumps([number, "failed", f"the answer cannot be sent: {error}"])
        with suppress(OSError):
            channel.send(text)

    prepares = method == "prepare"
    host = host_of(config, args[1] if prepares else 0, workers=True)
    host.channels.add(channel)
    answer = (
        host.prepare(selections_from(args[0], config)) if prepares else host.call(method, *args)
    )
    answer.add_done_callback(send)


class Host:
    """Ties a ``Runner`` to the session: it answers the tests, and stops and ends with pytest."""

    def __init__(self, config: pytest.Config, movable: int, *, workers: bool) -> None:
        self._config = config
        self._terminal = Terminal(config)
        undo = ExitStack()
        undo.enter_context(_current_test_never_unset())
        config.add_cleanup(undo.close)
        self._runner = _runner_for(
            movable, run_options(config), self._terminal.say, workers=workers
        )
        # Tests that could stop the run must keep up with what it buys.
        self._gives_way = bool(movable) and not config.option.maxfail
        self._terminal.progress.follow(self._runner.progress)
        self.channels: set[Any] = set()
        self._signals: ExitStack | None = None
        self._was_signalled = False
        self._failures = 0
        self._ending = Ending()
        config.pluginmanager.register(self)

    def prepare(self, selections: Selections) -> Future[Answer]:
        return self._runner.prepare(selections)

    def call(self, method: str, *args: Any) -> Future[Answer]:
        return self._runner.call(method, *args)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_from_serializable(self, data: dict[str, Any]) -> None:
        unpack_properties(data)

    def pytest_runtest_logstart(self) -> None:
        """Take the signals, which only the main thread can: under xdist another made this host."""
        if self._signals is None:
            self._signals = ExitStack()
            self._signals.enter_context(stopping_at_signals(self._stop_at_a_signal))

    def _stop_at_a_signal(self, reason: str) -> None:
        self._was_signalled = True
        self._runner.stop(reason)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_testnodedown(self) -> None:
        """Repeat a ``KeyboardInterrupt`` that Python dropped, as it does in a finalizer.

        Otherwise xdist takes the interrupted workers for crashed, and starts new ones.
        """
        if self._was_signalled:
            raise KeyboardInterrupt

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Let the engine go first, or under ``-x`` stop it: xdist would wait for each worker."""
        if self._gives_way:
            self._runner.give_way()
        if report.failed and not hasattr(report, "wasxfail"):
            self._failures += 1
            if self._failures == self._config.option.maxfail:
                self._runner.stop("pytest stopped at a failure, under -x or --maxfail")

    @pytest.hookimpl(tryfirst=True)
    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is KeyboardInterrupt:
            self._runner.stop(INTERRUPTED)
            self._config.stash[TUNING].spare_all()
            if not self._config.option.fulltrace:
                # pytest shows only the last frame, but formats them all: slowly, and with a crash
                # if the signal came at an instruction that has no line.
                excinfo.traceback = excinfo.traceback[-1:]
        else:
            self._runner.stop(f"pytest was stopped ({visible(str(excinfo.value))})")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        try:
            self._terminal.progress.stop()
            if self.channels:  # The tests ran in other processes.
                self._config.stash[TUNING].spare_collected(session.testscollected)
            for channel in list(self.channels):
                with suppress(OSError):
                    channel.close()
            report = session.exitstatus != pytest.ExitCode.USAGE_ERROR
            self._ending = self._runner.finish(report=report)
            self._ending.publish(self._runner.options)
        except KeyboardInterrupt:
            self._ending = Ending(["Stopped before the report was written. Replies are stored."])
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        finally:
            if self._signals:
                self._signals.close()
        if self._ending.failed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self) -> Generator[None, Any, Any]:
        with self._terminal.equal_failures_folded():
            result = yield
        self._terminal.section(self._ending.lines)
        return result

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        prefix.append(self._ending.matrix_html)
