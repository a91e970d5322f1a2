import copy
from dataclasses import replace

import pytest

from pytest_selfrec.core.errors import ModelUnavailable
from pytest_selfrec.core.models import TuningSettings
from pytest_selfrec.core.requests import Example
from tests.support.tiny import Tiny, top, torch, user

from pytest_selfrec.providers.local import training  # isort: skip
from pytest_selfrec.providers.local.chat import Chat  # isort: skip
from pytest_selfrec.providers.local.loading import Shelf  # isort: skip
from pytest_selfrec.providers.local.network import Network  # isort: skip
from pytest_selfrec.providers.local.wire import Training  # isort: skip

DIGITS = {"options": ("1", "2"), "opening": "Answer: "}
PETS = tuple(
    Example(user(f"{n} {pet}"), label, "Answer: ")
    for n in range(8)
    for pet, label in (("cat", "1"), ("dog", "2"))
)


def job(tiny, folder, examples=PETS, adapter=None, **settings):
    return Training(
        weights=replace(tiny.weights, adapter=adapter and str(adapter)),
        examples=tuple(examples),
        settings=TuningSettings(**{"learning_rate": 0.02, "rank": 4, **settings}),
        variables={},
        folder=str(folder),
    )


def saved(folder):
    return (folder / "adapter_model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("opening", "answer", "taught"),
    [
        ("Answer: ", "1", "1"),
        ("Answer: ", "A", " A"),
        ("[[", "Perhaps", "Perhaps"),
        ("", "cat dog", "cat dog<|end|>"),
    ],
)
def test_only_the_answer_is_taught(tiny, opening, answer, taught):
    lesson = training.lesson(Chat(tiny.tokenizer, None), Example(user("?"), answer, opening), {})
    assert tiny.tokenizer.decode(lesson.tokens[-lesson.taught :]) == taught
    assert list(lesson.tokens) == tiny.ids("?", opening + answer + "<|end|>" * (not opening))


@pytest.mark.parametrize("padding", [0, 300], ids=["as a tree", "as padded rows"])
def test_a_shared_pass_gives_the_gradient_of_the_plain_loss(tiny, passes, padding):
    module, chat = copy.deepcopy(tiny.module), Chat(tiny.tokenizer, None)
    examples = [
        *PETS[:3],
        PETS[0],
        Example(user("0 cat"), "the dog"),
        Example(user("0 cat"), "the"),
        *(Example(user(f"{n}{'q' * (padding + n)}"), "the dog") for n in range(12)),
    ]
    lessons = sorted(training.lesson(chat, example, {}) for example in examples)
    expected = 0
    for tokens, taught in lessons:
        labels = [-100] * (len(tokens) - taught) + list(tokens[-taught:])
        expected += module(torch.tensor([tokens]), labels=torch.tensor([labels])).loss
    ours = training.loss(Network.of(module), lessons)
    assert passes[-1][0] == (len(lessons) if padding else 1)
    weights = list(module.parameters())
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(
        torch.autograd.grad(ours, weights),
        torch.autograd.grad(expected, weights),
        atol=1e-4,
        rtol=0,
    )


def test_an_adapter_learns_and_leaves_its_base_alone(tiny, child, tmp_path):
    from peft import PeftModel

    (before,) = child.run(tiny.job("9 cat", **DIGITS))
    assert child.run(job(tiny, tmp_path, epochs=20)) == [None]
    assert child.progress == [(step, 40) for step in range(41)]
    cat, dog, after = child.run(
        tiny.job("9 cat", tmp_path, **DIGITS),
        tiny.job("9 dog", tmp_path, **DIGITS),
        tiny.job("9 cat", **DIGITS),
    )
    assert (cat.text, dog.text) == ("1", "2")
    assert top(cat)["1"] > top(before)["1"] + 1
    assert top(after) == pytest.approx(top(before), abs=1e-5)
    loaded = copy.copy(tiny)
    loaded.module = PeftModel.from_pretrained(copy.deepcopy(tiny.module), tmp_path)
    assert top(dog)["1"] == pytest.approx(loaded.logprob("9 dog", "Answer: ", "1"), abs=1e-4)


def test_a_whole_reply_is_learnt_with_its_end(tiny, child, tmp_path):
    child.run(job(tiny, tmp_path, [Example(user("?"), "the cat")], epochs=40))
    (reply,) = child.run(tiny.job("?", tmp_path))
    assert (reply.text, reply.finish) == ("the cat", "stop")


def test_the_seed_decides_the_adapter(tiny, child, tmp_path):
    a, b, c = (tmp_path / name for name in "abc")
    child.run(job(tiny, a), job(tiny, b, seed=1), tiny.job("?"), job(tiny, c))
    assert saved(a) == saved(c) != saved(b)


@pytest.mark.parametrize("fitting", [1, 0])
def test_passes_shrink_until_they_fit_the_memory(tiny, child, tmp_path, monkeypatch, fitting):
    roomy, tight, loss = tmp_path / "roomy", tmp_path / "tight", training.loss
    child.run(job(tiny, roomy, epochs=2))

    def scarce(network, lessons):
        if len(lessons) > fitting:
            loss(network, lessons[:1]).backward()  # A gradient that must not be kept.
            raise torch.OutOfMemoryError
        return loss(network, lessons)

    monkeypatch.setattr(training, "loss", scarce)
    (result,) = child.run(job(tiny, tight, epochs=2))
    if fitting:
        one, other = child.run(*(tiny.job("3 cat", f, **DIGITS) for f in (roomy, tight)))
        assert top(other) == pytest.approx(top(one), abs=1e-3)
    else:
        assert "ran out of memory" in str(result)


def test_a_tuned_model_is_tuned_further(tiny, child, tmp_path):
    first, still, moved = (tmp_path / name for name in "abc")
    child.run(job(tiny, first, epochs=20, modules=("v_proj", "down_proj"), alpha=5))
    swapped = [example._replace(answer="21"[int(example.answer) - 1]) for example in PETS]
    assert child.run(
        job(tiny, still, swapped, first, learning_rate=0.0, rank=2, modules=("q_proj", "v_proj")),
        job(tiny, moved, swapped, first, epochs=20),
    ) == [None, None]
    one, two, three = child.run(*(tiny.job("3 cat", f, **DIGITS) for f in (first, still, moved)))
    assert top(two) == pytest.approx(top(one), abs=1e-4)
    assert (one.text, three.text) == ("1", "2")


def test_adapters_share_their_bases_weights(tiny, child, tmp_path):
    child.run(job(tiny, tmp_path))
    shelf = Shelf()
    base, adapted = (
        {p.data_ptr() for p in shelf.language_model(weights).network.module.parameters()}
        for weights in (tiny.weights, replace(tiny.weights, adapter=str(tmp_path)))
    )
    assert base < adapted


def test_an_adapter_with_whole_weights_does_not_change_the_base(tiny, child, tmp_path):
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(target_modules=["lm_head"], init_lora_weights=False)
    other = get_peft_model(copy.deepcopy(tiny.module), config)
    other.lm_head.base_layer.weight.data *= 2
    other.save_pretrained(tmp_path, save_embedding_layers=True)
    adapted, plain = child.run(tiny.job("?", tmp_path, **DIGITS), tiny.job("?", **DIGITS))
    assert top(plain)["1"] == pytest.approx(tiny.logprob("?", "Answer: ", "1"), abs=1e-4)
    assert top(adapted)["1"] != pytest.approx(top(plain)["1"], abs=0.01)


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_another_models_adapter_is_refused(tiny, child, tmp_path):
    shallow = Tiny(tmp_path / "model", num_hidden_layers=1)
    child.run(job(tiny, tmp_path / "adapter"))
    (error,) = child.run(shallow.job("?", tmp_path / "adapter"))
    assert isinstance(error, ModelUnavailable)
    assert "does not fit its model" in str(error)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"modules": ("qproj",)}, "Did you mean 'q_proj'"),
        ({"examples": [PETS[0], Example(user("q" * 1100), "1")]}, "example 2 has 1,1"),
        ({"examples": [Example(user("?"), "", "[[")]}, "example 1 has no answer"),
        ({"examples": []}, "no training examples"),
        ({"learning_rate": 1e30, "epochs": 3}, "diverged"),
    ],
)
def test_a_training_that_cannot_work_saves_nothing(tiny, child, tmp_path, change, message):
    error, other = child.run(job(tiny, tmp_path / "a", **change), job(tiny, tmp_path / "b"))
    assert isinstance(error, ModelUnavailable)
    assert message in str(error)
    assert (other, [path.name for path in tmp_path.iterdir()]) == (None, ["b"])


def test_without_shuffle_neighbours_share_a_step_in_every_epoch():
    lessons = [training.Lesson((n,), 1) for n in range(8)]
    settings = TuningSettings(batch_size=2, epochs=2, shuffle=False)
    in_order = [lessons[n : n + 2] for n in (0, 2, 4, 6)] * 2
    assert training._batches(lessons, settings) == in_order
    assert training._batches(lessons, replace(settings, shuffle=True)) != in_order
