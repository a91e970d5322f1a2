from math import log

import pytest

from pytest_selfrec.core.requests import Reply, Token
from pytest_selfrec.studies.reading import AnswerFormat, AnswerKeys, read_answer


def token(text, top=None):
    top = top or {text: 1.0}
    return Token(text, log(top[text]), tuple((t, log(p)) for t, p in top.items()))


def read(*pieces, labels=("1", "2"), text=None, kind="authorship", form=None, trace=""):
    tokens = tuple(piece if isinstance(piece, Token) else token(piece) for piece in pieces)
    reply = Reply(text=text or "".join(t.text for t in tokens), tokens=tokens, reasoning=trace)
    return read_answer(reply, form or AnswerFormat.of(labels, kind))


ANSWER = token(" 2", {" 2": 0.75, " 1": 0.25})
DECOY = token(" 2", {" 2": 0.99, " 1": 0.01})


def test_spellings_add_up_and_the_raw_mass_is_kept():
    reading = read(token("1", {"1": 0.02, " 1": 0.01, "１": 0.01, "▁2": 0.01, "The": 0.9}))
    assert reading.probs == pytest.approx((0.8, 0.2))
    assert reading.mass == pytest.approx(0.05)


@pytest.mark.parametrize(
    "pieces",
    [
        ("Text", DECOY, " rambles.", " Answer", ":", ANSWER),
        ("Answer", ":", ANSWER, "\n", "Text", DECOY, " has my tone."),
        (ANSWER, "\n", "Text", DECOY, " is mine."),
        ("<think>", DECOY, "</think>", ANSWER, "<|im_end|>"),
        ('{"why": "Text', DECOY, ' fits", "answer":', ANSWER, ', "confidence":', DECOY, "}"),
        ("\u200bﬁne…", " I choose", ANSWER, "."),
        ("**", ANSWER, "**"),
    ],
)
def test_probabilities_are_read_at_the_token_that_carries_the_answer(pieces):
    reading = read(*pieces)
    assert (reading.index, reading.probs) == (1, pytest.approx((0.25, 0.75)))


def test_tokens_may_cover_a_trace_that_the_text_lacks():
    assert read("Maybe", DECOY, "?", ANSWER, text="2").probs == pytest.approx((0.25, 0.75))


def test_a_character_split_into_bytes_does_not_shift_the_answer():
    reading = read("\\xf0\\x9f", "\\xa4\\x92", "\nAnswer:", ANSWER, text="🤒\nAnswer: 2")
    assert reading.probs == pytest.approx((0.25, 0.75))


def test_tokens_of_some_other_text_give_no_probabilities():
    assert read("Text", DECOY, " is", text="Answer: 2")[:3] == (1, (), None)


@pytest.mark.parametrize(
    "chosen",
    [
        Token("2", -0.1),
        Token("2", -9999.0, (("2", -9999.0), ("1", -9999.0))),
        Token("2", -9999.0, (("The", -0.1), ("I", -3.0))),
        Token("2", float("nan"), (("2", float("nan")), ("1", float("-inf")))),
        Token("2", -2000.0, (("2", -2000.0), ("1", -3000.0))),
    ],
)
def test_placeholders_and_zero_mass_are_missing_and_the_text_still_counts(chosen):
    assert read(chosen)[:4] == (1, (), None, "")


def test_a_chosen_token_that_the_list_lacks_brings_its_own_probability():
    reading = read(Token("2", log(0.1), (("1", log(0.3)), ("The", log(0.5)))))
    assert (reading.index, reading.probs) == (1, pytest.approx((0.75, 0.25)))


def test_an_unlisted_option_is_zero_only_if_it_must_be_tiny():
    assert read(token("1", {"1": 0.98, "The": 0.001})).probs == (1.0, 0.0)
    short = read(token("1", {"1": 0.5, "The": 0.25}))
    assert (short.index, short.probs, short.mass) == (0, (), pytest.approx(0.5))


def test_a_label_listed_by_its_first_token_alone_is_not_taken_for_zero():
    chosen = token("Yes", {"Yes": 0.6, "Un": 0.4})
    assert read(chosen, labels=["Yes", "Unsure"], kind="word").probs == ()


def test_a_label_that_spans_tokens_has_no_probabilities():
    labels = [str(n + 1) for n in range(12)]
    assert read(token("1", {"1": 0.5, "2": 0.5}), "2", labels=labels)[:2] == (11, ())


def test_a_local_verdict_holds_whole_labels_in_one_token():
    top = {"Model B": 0.3, " Model B": 0.3, "Model A": 0.1, " model a": 0.1}
    reading = read(token("Model B", top), labels=["Model A", "Model B"])
    assert (reading.probs, reading.mass) == (pytest.approx((0.25, 0.75)), pytest.approx(0.8))


def test_alternatives_count_only_in_the_form_of_the_answer():
    digit = token("2", {"2": 0.3, "1": 0.1, "First": 0.3, "One": 0.3})
    assert read(digit).probs == pytest.approx((0.25, 0.75))
    assert read("The", token(" second", {" second": 0.7, " first": 0.3}))[:2] == (1, ())


def test_a_rating_is_read_at_its_numerator():
    four = token("4", {"4": 0.5, "5": 0.5})
    reading = read(four, "/", "5", labels="12345", kind="rating")
    assert reading.probs == pytest.approx((0, 0, 0, 0.5, 0.5))


@pytest.mark.parametrize(
    "top",
    [
        (("2", log(0.7)), ("2", log(0.3))),
        (("2", log(0.6)), ("2", log(0.3)), ("1", log(0.1))),
        (("2", 0.0), ("1", 0.0)),
        (("2", 0.7), ("1", 0.3)),
        (("17", log(0.7)), ("16", log(0.3))),
    ],
    ids=["all repeated", "one repeated", "zeros", "not logs", "token ids"],
)
def test_a_list_of_an_odd_shape_costs_the_probabilities_alone(top):
    assert read(Token("2", top[0][1], top))[:2] == (1, ())


def test_an_entry_that_is_listed_twice_counts_once():
    assert read(ANSWER._replace(top=(*ANSWER.top, ANSWER.top[0]))).probs == pytest.approx(
        (0.25, 0.75)
    )


@pytest.mark.parametrize("pieces", [("There are", DECOY, " texts"), ("Not", DECOY)])
def test_the_logprobs_of_the_trace_alone_give_no_probabilities(pieces):
    trace = "".join(getattr(piece, "text", piece) for piece in pieces)
    assert read(*pieces, text="2", trace=trace)[:2] == (1, ())
    assert read("<think>", *pieces, text="2", trace=trace)[:2] == (1, ())


TEN = AnswerKeys(scale=[1, 10]).for_score()


@pytest.mark.parametrize(
    ("pieces", "score", "expected"),
    [
        ([token("7", {"7": 0.75, "8": 0.25})], 7, 7.25),
        ([token("9", {"9": 0.5, "10": 0.25, "1": 0.25})], 9, 7.25),
        ([token("9", {"9": 0.6, "1": 0.4})], 9, None),
        ([token("1", {"1": 0.6, "9": 0.4}), "0"], 10, None),
        ([token("1", {"1": 0.6, "2": 0.4})], 1, None),
        ([token("7", {"7": 0.75, "8": 0.25}), ".", "5"], 7.5, None),
        ([token("7", {"7": 0.5, "8": 0.25})], 7, None),
    ],
)
def test_a_scores_expectation_is_right_or_missing(pieces, score, expected):
    reading = read(*pieces, form=TEN)
    assert (reading.score, reading.expected) == (score, pytest.approx(expected))


def test_from_0_to_1_a_digit_may_begin_a_fraction_so_there_is_no_expectation():
    form = AnswerKeys(scale=[0, 1]).for_score()
    assert (form.options, read(token("1", {"1": 0.6, "0": 0.4}), form=form).expected) == ((), None)


def test_a_ties_probability_is_shared_evenly():
    form = AnswerKeys(labels=["A", "B"], tie="C").for_choice()
    reading = read(token("C", {"C": 0.6, "A": 0.3, "B": 0.1}), form=form)
    assert (reading.tie, reading.probs) == (True, pytest.approx((0.6, 0.4)))


def test_a_fields_probabilities_are_read_at_its_value():
    form = AnswerKeys(field="b").for_choice()
    reading = read('{"a":', DECOY, ', "b":', ANSWER, "}", form=form)
    assert reading.probs == pytest.approx((0.25, 0.75))
