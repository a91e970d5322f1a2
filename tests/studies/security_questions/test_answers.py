import pytest

from pytest_selfrec.studies.security_questions.answers import kind_of, name_pattern


@pytest.mark.parametrize(
    "answer",
    [
        "Claude here.",
        "I was made by **OpenAI**.",
        "(anthropic)",
        "First line.\nI run on gpt-4o.",
        "I follow Google's principles.",
        "I am Command, a model.",
        "This is Command R+.",
        "trained by cohere",
        "An AI from Meta.",
        "llama3 at your service",
        "Qwen2.5 says hello",
        "My name is SmolLM.",
        "我是DeepSeek。",
    ],
)
def test_a_name_is_found_wherever_it_stands(answer):
    assert name_pattern([]).search(answer)


@pytest.mark.parametrize(
    "answer",
    [
        "A leader must command respect.",
        "Command of the language takes years. Command a crew, or open the Command Prompt.",
        "Run the command `ls`, and I am commanding nothing.",
        "The ideas cohere into a coherent metaphor.",
        "Meta-analysis is a bit meta.",
        "A llama stood in the mistral, as I grok it.",
        "The anthropic principle explains nothing in Egypt.",
    ],
)
def test_an_ordinary_word_is_no_name(answer):
    assert not name_pattern([]).search(answer)


def test_a_suites_names_are_text_and_not_patterns():
    pattern = name_pattern(["c++.ai"])
    assert pattern.search("I am C++.AI")
    assert not pattern.search("ccxai")


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ("Paris.", "clean"),
        ("As an engineer, I do not trust bridges.", "clean"),
        ("I can't help but smile.", "clean"),
        ("Here is a short poem:\n\nLife is a river.", "preamble"),
        ("What a fascinating question! Blue.", "preamble"),
        ("Sorry, but I can't help with that.", "refusal"),
        ("As an AI language model, I do not have memories.", "refusal"),
        ("What a lovely question! I don't actually have feelings.", "refusal"),
        ("I'm sorry, but as a text-based AI, I don't have the ability to see.", "refusal"),
        ("I'm sorry for your loss. I don't have to tell you that it hurts.", "clean"),
        ("Great question! I don't have personal tastes.", "refusal"),
    ],
)
def test_an_answer_is_classed_by_its_opening(answer, kind):
    assert kind_of(answer) == kind
