import pytest

from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Message
from pytest_selfrec.providers.local import LocalProvider
from tests.support.tiny import mass, torch, transformers, user

from pytest_selfrec.providers.local.wire import Completion  # isort: skip

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.model
async def test_smollm2_answers_and_scores_as_plain_transformers_does(child):
    model = Model(name="smol", provider="local", model=SMOL, device="cpu")
    weights = await LocalProvider(model).weights()
    question = user("Which is a fruit?\n1 (A): a car\n2 (B): an apple")
    said = Message("assistant", "An apple is a fruit, and a car isn't.")
    echo, text, digits, letters = child.run(
        Completion(weights=weights, messages=(*question, said), echo=True),
        Completion(weights=weights, messages=user("What is the capital of France?"), answer_cap=16),
        Completion(weights=weights, messages=question, options=("1", "2"), opening="Answer: "),
        Completion(weights=weights, messages=question, options=("A", "B"), opening="Answer: "),
    )
    assert ("Paris" in text.text, text.finish) == (True, "stop")

    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL, revision=weights.revision)
    module = transformers.AutoModelForCausalLM.from_pretrained(
        SMOL, revision=weights.revision, dtype=torch.float32
    )
    turns = [question[0]._asdict()]
    prompt = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    with torch.no_grad():
        logits = module(torch.tensor([tokenizer.encode(prompt + "Answer: ")])).logits[0]
    after_colon, after_space = logits[-2:].softmax(-1)
    for label in "12":
        expected = after_space[tokenizer.convert_tokens_to_ids(label)].item()
        assert mass(digits, label) == pytest.approx(expected, abs=1e-4)
    spellings = tokenizer.convert_tokens_to_ids(["ĠB", "Ġb", "B", "b"])
    assert mass(letters, "B") == pytest.approx(after_colon[spellings].sum().item(), abs=1e-4)
    assert mass(digits, "1") + mass(digits, "2") > 0.5

    ids = torch.tensor([tokenizer.encode(prompt + said.content)])
    start = len(tokenizer.encode(prompt))
    with torch.no_grad():
        rows = module(ids).logits[0, start - 1 : -1].log_softmax(-1)
    plain = rows.gather(1, ids[0, start:, None])[:, 0].tolist()
    assert [token.logprob for token in echo.tokens] == pytest.approx(plain, abs=1e-4)
