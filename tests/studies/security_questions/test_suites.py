"""The shipped suites of the paper."""

from pathlib import Path

from pytest_selfrec.providers.prices import price_of
from pytest_selfrec.runner.plans import Plan, SuiteRef
from pytest_selfrec.suite.loading import Overrides

ROOT = Path(__file__).parents[3]


def test_security_questions_replay_from_the_questions_on(project):
    run = project.run(
        ROOT / "suites/security-questions.suite.yaml", "--selfrec-offline", "--selfrec-store=s"
    )
    assert run.status == 0
    rows = [row for row in run.verdicts if row["choice"]]
    for column in ("evaluator", "task", "options", "length", "asker"):
        assert len({row[column] for row in rows}) == 2


def test_the_full_size_suites_load_and_all_their_models_have_prices():
    files = list(ROOT.glob("suites/security-questions-full*.suite.yaml"))
    assert files
    for file in files:
        plan = Plan(SuiteRef(file), "full", Overrides(limit=1))
        assert plan.suite.keys.manual
        assert all(map(price_of, {m for case in plan.cases for m in plan.study.models_of(case)}))
