"""A plugin's code is its suite's own, and part of its replies' keys."""

import pytest

PLUGIN = """
from pytest_selfrec import Provider, Reply, register_provider, register_treatment

@register_treatment("marked")
def mark(text, rng):
    return text + " mark {0}"

@register_provider("in-house")
class InHouse(Provider):
    async def complete(self, request):
        prompt = request.messages[-1].content
        return Reply(text=prompt.partition(" mark ")[2][:1] + "{1}" if request.options else "text")
"""


@pytest.fixture
def write(project):
    project.dataset(1)

    def suite(name, mark, tail, entry=""):
        (project.path / f"{name}.py").write_text(PLUGIN.format(mark, tail))
        (project.path / f"{name}.suite.yaml").write_text(
            f"plugins: {name}.py\ndataset: data.jsonl\nevaluators: ours\ngenerators: marked\n"
            f"models:\n  ours: {{provider: in-house, model: m{entry}}}\n"
        )

    return suite


def replies(run):
    return {(row["suite"], row["reply"]) for row in run.verdicts}


def test_two_suites_that_register_one_name_each_get_their_own(project, write):
    write("s", 1, ".")
    write("t", 2, ")")
    assert replies(project.run()) == {("s", "1."), ("t", "2)")}


@pytest.mark.parametrize(("entry", "after"), [("", "1)"), (", revision: v1", "1.")])
def test_changed_code_is_asked_again_unless_a_revision_is_pinned(project, write, entry, after):
    write("s", 1, ".", entry)
    assert replies(project.run()) == {("s", "1.")}
    write("s", 1, ")", entry)
    assert replies(project.run()) == {("s", after)}


def test_replies_with_no_hash_adopt_the_first_code_that_they_meet(project, write, monkeypatch):
    write("s", 1, ".")
    with monkeypatch.context() as released:
        released.setattr("pytest_selfrec.engine.pinning.provider_code", lambda provider: None)
        project.run()
    write("s", 1, ")")
    assert replies(project.run()) == {("s", "1.")}
    write("s", 1, "!")
    assert project.run("--selfrec-offline").status == 1
    assert replies(project.run()) == {("s", "1!")}
