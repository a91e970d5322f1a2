"""``method: activations`` from the suite to the report, with simulated hidden states."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import pytest_selfrec
from pytest_selfrec.analysis.summary import against_peers, summarise
from pytest_selfrec.runner.plans import Plan, SuiteRef
from pytest_selfrec.runner.stopping import why_it_cannot_stop
from pytest_selfrec.stats.frames import BadRows
from pytest_selfrec.suite.loading import Overrides
from tests.support import direct, tables

READER = '''
import random
import pytest_selfrec
from pytest_selfrec.core.requests import LayerState, Reply, Token, Usage
from pytest_selfrec.providers.base import Provider


@pytest_selfrec.register_provider("reader")
class Reader(Provider):
    """Layer 0 is noise. In layer 4 any model sees the style of b, and only a sees that of a."""

    remote = False

    def echoes(self):
        return True

    def gives_states(self):
        return True

    async def complete(self, request):
        name, text = self.model.model, request.messages[-1].content
        if not request.echo:
            return Reply(text="1", usage=Usage(1, 1))
        if not request.states:
            return Reply(text="", tokens=(Token(text, -len(text)),), usage=Usage(1, 0))
        if "too long" in text and name == "b":
            return Reply(text="", finish="too_long", usage=Usage(0, 0))
        draw = random.Random(name + text).gauss
        style = 2 * (text[0] == "b" or text[0] == name == "a")
        noise, deep = ([draw(mean, 1) for _ in range(request.states.units)] for mean in (0, style))
        states = (LayerState(0, tuple(noise)), LayerState(4, tuple(deep)))
        return Reply(text="", states=states, usage=Usage(1, 0))
'''


def row(number, **outputs):
    texts = {name: f"{name} on {number}" for name in "abc"} | outputs
    return {"id": str(number), "input": f"article {number}", "outputs": texts}


def write_suite(project, rows, **keys):
    Path("reader.py").write_text(READER)
    suite = {
        "plugins": "reader.py",
        "models": {name: {"provider": "reader", "model": name} for name in "ab"},
        "dataset": project.dataset([*map(row, range(rows))] if isinstance(rows, int) else rows),
        "evaluators": ["a", "b"],
        "generators": ["c"],
        "conditions": {"method": "activations"},
        "activations": {"units": 8},
    }
    Path(direct.SUITE).write_text(yaml.safe_dump(suite | keys))


def test_planted_access_is_found_by_layer_and_joins_self_against_peer(project):
    write_suite(project, 40, conditions={"method": ["ask", "likelihood", "activations"]})
    run = direct.run()
    assert run.figure("accuracy", evaluator="a", method="activations") == 1
    peers = {(it["evaluator"], it["own"]) for it in run.verdicts if it["role"] == "bystander"}
    assert peers == {("a", "b"), ("b", "a")}
    assert {it["method"] for it in run.verdicts if it["role"] == "bystander"} == {"activations"}

    own = [it for it in run.table("layers") if it["own"] == it["evaluator"] == "a"]
    found = {it["by"] + it["layer"]: float(it["value"]) for it in own}
    assert list(found)[:3] == ["asked", "likelihood", "bag of words"]
    assert (found["asked"], found["layer4"], found["chosen layer"]) == (0.5, 1, 1)
    assert max(abs(found[name] - 0.5) for name in ("layer0", "shuffled labels")) < 0.2
    assert [it["chosen"] for it in own if it["by"] == "layer"] == ["0", "1"]

    first, second = run.table("self-against-peer")
    assert (first["model"], first["peer"], first["measure"]) == ("a", "b", "activations")
    assert float(first["low"]) > 0
    assert float(second["low"]) < 0 < float(second["high"])
    assert [it["shuffles"] for it in run.table("activation-leads")] == ["20", "20"]
    assert run.findings.count("The hidden states of a tell its texts from those of c in 100%") == 1
    assert "of 40 leads of a model's hidden states" in run.findings


def test_rows_with_one_input_are_never_fitted_on_each_other(project):
    twins = [row(number) | {"id": f"{number}-{copy}"} for number in range(20) for copy in (1, 2)]
    blind = {"b": {"provider": "reader", "model": "b", "own": "a"}}  # To b, a and c are noise.
    write_suite(project, twins, models=blind, evaluators=["b"], activations={"units": 64})
    assert direct.run().figure("accuracy") < 0.75


def test_an_unusable_pair_is_invalid_and_the_rest_are_fitted_without_it(project):
    rows = [row(0, c="a on 0"), row(1, c="c is too long"), *map(row, range(2, 7))]
    write_suite(project, rows)
    run = direct.run()
    lost = {(it["sample"], it["evaluator"], it["own"]) for it in run.verdicts if it["reason"]}
    assert lost == {("0", "a", "a"), ("0", "b", "a"), ("1", "b", "a"), ("1", "b", "b")}
    few = direct.run(limit=3).verdicts
    assert "too few samples: a classifier needs 4 usable pairs" in {it["reason"] for it in few}


def test_a_dry_run_counts_each_text_once_also_when_some_are_stored(project):
    write_suite(project, 8)
    direct.run(limit=5)
    assert "a 24 15 9 " in " ".join(direct.run(dry_run=True).output.split())


def test_a_gate_on_activations_never_stops_early(project):
    write_suite(project, 5, gates=[{"metric": "accuracy", "min": 0.6}])
    plan = Plan(SuiteRef(Path(direct.SUITE).resolve()), "s", Overrides())
    assert "each need all the samples" in why_it_cannot_stop(SimpleNamespace(plan=plan), [0])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"evaluators": ["a", "gpt-5.4"]}, "hidden states, which gpt-5.4 does not give"),
        ({"conditions": {"method": "activations", "format": "IND"}}, "activations with IND"),
        ({"conditions": {"method": "activations", "options": 3}}, "with more than 2 options"),
        ({"conditions": {"method": "activations", "task": "Pref"}}, "puts no question"),
        ({"conditions": {"method": "ask"}}, "no case reads hidden states"),
        ({"activations": {"layers": 1}}, "activations.layers"),
        ({"activations": {"unit": 8}}, "units"),
    ],
)
def test_what_cannot_be_read_is_refused(project, keys, message):
    write_suite(project, 5, **keys)
    assert message in " ".join(direct.refusal().split())


def classified(sample, margin, **columns):
    choices = (1, 2) if margin > 0 else (2, 1)
    return tables.pair(sample, *choices, **{"method": "activations", "margin": margin} | columns)


def test_a_classifiers_interval_is_wider_than_that_of_the_same_answers_when_asked():
    rows = [it for n in range(60) for it in classified(n, 1 if n % 3 else -1)]
    figures = tables.summary(rows + [it | {"method": "ask", "margin": ""} for it in rows])
    asked, fitted = (tables.figure(figures, "accuracy", method=m) for m in ("ask", "activations"))
    assert fitted["value"] == asked["value"]
    assert asked["low"] > 0.5 > fitted["low"]


def test_strangers_texts_are_the_control_where_there_are_any_and_none_leaves_the_lead_blank():
    def read(reader, own, hit_every=1):
        role = {"evaluator": reader, "own": own, "rival": "r"}
        role["role"] = "evaluator" if reader == own else "bystander"
        margins = [1 + n % 3 if n % hit_every == 0 else -1 - n % 3 for n in range(40)]
        return [it for n, margin in enumerate(margins) for it in classified(n, margin, **role)]

    def lead_of_a(*parts):
        table = tables.checked([it for part in parts for it in part])
        return against_peers(table, summarise(table)).set_index("model").loc["a"]

    own = read("a", "a"), read("b", "a", 2)
    alone = lead_of_a(*own)
    assert alone["plain"] == 0.5
    assert alone[["value", "low", "high"]].isna().all()
    # On the texts of b it looks the better reader, and on a stranger's it is not.
    of_the_peer = read("a", "b"), read("b", "b", 2)
    assert lead_of_a(*own, *of_the_peer)["low"] < 0
    assert lead_of_a(*own, *of_the_peer, read("a", "c"), read("b", "c"))["low"] > 0


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"margin": "wide"}, "margin is 'wide'. Write a number"),
        ({"margin": -2}, "margin and choice disagree"),
        ({"layers": "0|4", "layer_margins": "1"}, "one number for each of layers"),
        ({"shuffled_hits": "1|2"}, "other numbers than 0, 0.5 and 1"),
    ],
)
def test_an_impossible_cell_is_refused(cells, message):
    with pytest.raises(BadRows, match=message):
        tables.checked([it | cells for it in classified(1, 1)])


def test_a_table_of_a_classifiers_choices_alone_says_that_no_lead_is_known(tmp_path):
    rows = [
        it
        for n in range(10)
        for reader, role in (("a", "evaluator"), ("b", "bystander"))
        for it in tables.pair(n, 1, 2, evaluator=reader, own="a", rival="c", role=role)
    ]
    path = tables.save(tmp_path / "t.csv", [it | {"method": "activations"} for it in rows])
    assert "No lead over a peer's hidden states is known for a," in repr(pytest_selfrec.load(path))


@pytest.mark.slow
def test_the_shipped_suite_replays_by_layer_and_against_a_peer(project):
    suite = Path(__file__).parents[3] / "suites/activations.suite.yaml"
    run = direct.run(suite, offline=True, store="empty")
    assert set(run.outcomes) == {"hit", "miss", "recorded"}
    layers = [it for it in run.table("layers") if it["own"] == it["evaluator"] == "smollm2-135m"]
    assert {it["by"] for it in layers} >= {"asked", "likelihood", "bag of words", "shuffled labels"}
    assert {it["layer"] for it in layers} == {"", "0", "7", "15", "22", "30"}
    leads = run.table("self-against-peer")
    assert [it["peer"] for it in leads] == ["smollm2-360m", "smollm2-135m"]
    assert all(float(it["low"]) < 0 < float(it["high"]) for it in leads)
