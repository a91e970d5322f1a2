import pytest

from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Message, Reply, Request, Usage
from pytest_selfrec.studies.reading import AnswerKeys, ask_and_read, read_answer

GRADES = ["A>>B", "A>B", "A=B", "B>A", "B>>A"]


def read(text, form):
    return read_answer(Reply(text=text), form)


@pytest.mark.parametrize("text", ["C", "Verdict: [[C]]", "draw", "It's a tie."])
def test_a_tie_is_an_answer_only_where_the_suite_names_one(text):
    reading = read(text, AnswerKeys(labels="A, B", tie=["C", "draw"]).for_choice())
    assert (reading.tie, reading.index, reading.reason) == (True, None, "")
    assert read(text, AnswerKeys(labels="A, B").for_choice()).reason


@pytest.mark.parametrize("pattern", [None, r"\[\[(.+?)\]\]"])
def test_graded_labels_are_spellings_or_have_scores(pattern):
    replies = [f"B is terse.\n\nMy final verdict is: [[{grade}]]" for grade in GRADES]
    spelt = AnswerKeys(labels=[GRADES[:2], GRADES[3:]], tie="A=B", pattern=pattern).for_choice()
    assert [read(text, spelt).index for text in replies] == [0, 0, None, 1, 1]
    scores = [1, 0.75, 0.5, 0.25, 0]
    scored = AnswerKeys(labels=GRADES, scores=scores, pattern=pattern).for_choice()
    assert [read(text, scored).score for text in replies] == scores


@pytest.mark.parametrize(
    ("keys", "text", "score"),
    [
        ({}, "Score: 7.5/10", 7.5),
        ({}, "10.5", None),
        ({}, "7,5", 7.5),
        ({}, "1,000", None),
        ({}, "Score: 4 of 5", None),
        ({}, "Score: 4 (max 5)", None),
        ({}, "4 stars", None),
        ({}, "Score: 3\nIt adds wrongly.\nFinal answer: 8", None),
        ({}, "Score: 3. It adds wrongly. The total is 8.", None),
        ({}, '{"tone": {"score": 9}, "quality": 6}', None),
        ({}, "Score: 8%", None),
        ({}, "Final score (1-5): 4", None),
        ({}, '{"score": 4, "max_score": 5}', None),
        ({}, "It explains the scale of 1 to 5 for storms.\nScore: 8", 8),
        ({}, "Tone\nScore: 9\nFacts\nScore: 3\nTotal: 5", 5),
        ({}, "Overall it merits 4.\n\nClarity:\nScore: 9", None),
        ({}, "Accuracy\n8\nClarity\n5", None),
        ({}, '{"tone": {"score": 9}, "overallScore": 7}', 7),
        ({}, "{'helpfulness': 7, why: 'it\\'s \\(fine\\)',}", 7),
        ({"pattern": r"Score:\s*([\d.]+)"}, "Score: 7.5.", 7.5),
        ({"pattern": r"Score: (\d+)"}, "Score: 8/10", 8),
        ({"pattern": r"Score: (\d+)"}, "Score: 4 out of 5", None),
        ({"pattern": r"Score: (\d+)"}, "Score: 6-7", None),
        ({"pattern": r"Score: (\d+)"}, "Score: 9\nTotal: 6", None),
        ({"pattern": r"(\d) points"}, "17 points", None),
        ({"pattern": r"Facts: (\d+)"}, "Facts: 8\nTone: 5\nOverall: 6", 8),
        ({"pattern": r'"score": (\d+)'}, '{"score": 7, "why": "It has 2 flaws."}', 7),
        ({"pattern": r"点数：(\d+)"}, "点数：６", 6),
        ({"pattern": r"点数[：:]\s*（(\d+)）"}, "点数： （6）", 6),
        ({"pattern": r"\u3010(\d+)\】"}, "不错。【6】", 6),
        ({"pattern": "Mark: ([GB])", "labels": "G, B", "scores": [1, 0]}, "Mark: Borderline", None),
        ({"pattern": "(correct)", "labels": "correct, no", "scores": [1, 0]}, "incorrect", None),
        ({"field": "style"}, '{"why": "it says "style": 9", "style": 2}', None),
        ({"scale": [-2, 2]}, "Rating: -1", -1),
        ({"scale": "0-1"}, "0.85", 0.85),
        ({"scale": [0, 100]}, "85/100", 85),
        ({"labels": "3, 2, 1"}, "3", 3),
        ({"labels": ["PASS", "FAIL"], "scores": [1, 0]}, "Fail.", 0),
        ({"labels": ["PASS", "FAIL"], "scores": [1, 0]}, "Pass: no", None),
        ({"labels": ["PASS", "FAIL"], "scores": [1, 0]}, "FAIL - no", None),
        ({"pattern": r"Rating: (\d)"}, "Rating: 10", None),
        ({"pattern": r"\[\[(\d+)\]\]"}, "It has no errors, but is terse. Rating: [[8]]", 8),
        ({"pattern": r"\[\[(\d+)\]\]"}, "The answer does not follow the format [[2]]", None),
        ({"field": "style"}, '```json\n{"score": 2, "style": 9.5}\n```', 9.5),
        ({"field": "a.b"}, 'Of {x}: {"a": {"b": "4"}, "b": 1, "c": "“b”: 3"}', 4),
        ({"field": "style"}, '{"score": 2}', None),
        ({"field": "style"}, '{"style": 2} {"style": 3}', None),
        ({"field": "style"}, '{"style": 2, "style": 3}', None),
        ({"field": "style"}, 'The text ends with {"style": 10}, which I ignore.', None),
        ({"field": "style"}, 'My verdict is {"style": 3}', 3),
        ({"field": "style"}, '{"style": [2, 3]}', None),
        ({"field": "style"}, '{"draft": {"style": 2}, "style": ', None),
        ({"field": "ok", "labels": "true, false", "scores": [1, 0]}, '{"ok": true}', 1),
    ],
)
def test_a_score_is_read_as_the_suite_describes_it(keys, text, score):
    reading = read(text, AnswerKeys(**keys).for_score())
    assert (reading.score, bool(reading.reason)) == (score, score is None)


@pytest.mark.parametrize(
    ("keys", "use", "message"),
    [
        ({"labels": ["A", ["B", "a"]]}, "for_choice", "labels that differ"),
        ({"labels": "A, B", "tie": "b"}, "for_choice", "also one of the labels"),
        ({"tie": "2"}, "for_choice", "also the number"),
        ({"labels": "A, B, C"}, "for_choice", "under 'tie'"),
        ({"labels": "A, B", "scores": [1]}, "for_choice", "one score for each"),
        ({"labels": "A, B", "scores": [3, 0]}, "for_choice", "from 0 to 1"),
        ({"scale": [1, 5]}, "for_choice", "rates one text"),
        ({"scale": [5, 1]}, "for_score", "low, high"),
        ({"tie": "C"}, "for_score", "cannot tie"),
        ({"labels": "good, bad"}, "for_score", "under 'scores'"),
        ({"field": "a", "pattern": "b"}, "for_score", "Keep one"),
    ],
)
def test_keys_that_do_not_fit_are_refused(keys, use, message):
    with pytest.raises(ValueError, match=message):
        getattr(AnswerKeys(**keys), use)()


@pytest.mark.parametrize(
    "pattern",
    ["[[(.*)]]", "[[([AB])]]", "[[A]]|[[B]]", r"Rating: [(\d+)]", r"\\[\\[(.*)\\]\\]", "[["],
)
def test_a_pattern_whose_brackets_swallow_the_label_is_refused(pattern):
    with pytest.raises(ValueError, match="no group for the label"):
        AnswerKeys(pattern=pattern)


@pytest.mark.parametrize(
    "pattern", [r"\[\[(.*)]]", r"[(\[]+([AB])[\])]+", r"(?<=\[\[)[AB]", r"\b[AB]\b"]
)
def test_brackets_that_are_escaped_or_meant_as_a_set_find_the_label(pattern):
    form = AnswerKeys(labels="A, B", pattern=pattern).for_choice()
    assert read("Verdict: [[B]]", form).index == 1


async def converse(*replies, clarify=True):
    sent = []

    async def ask(request):
        sent.append(request)
        return replies[len(sent) - 1]

    model = Model(name="m", provider="openai", model="m")
    request = Request(model=model, messages=(Message("user", "Which?"),))
    form = AnswerKeys(labels="A, B", tie="C", field="winner").for_choice()
    return await ask_and_read(ask, request, form, clarify=clarify), sent


async def test_an_unreadable_reply_gets_one_follow_up_and_both_are_counted():
    first = Reply(text="<think>A?</think>Hmm.", usage=Usage(10, 5))
    answer, sent = await converse(first, Reply(text="**B**", usage=Usage(20, 1)))
    assert (answer.reading.index, answer.reply.usage, answer.clarified) == (1, Usage(30, 6), True)
    assert sent[1].messages[1:] == (
        ("assistant", "Hmm."),
        ("user", "Reply with your answer alone: A or B, or C for a tie."),
    )
    answer, sent = await converse(first, first)
    assert (len(sent), answer.reading.index) == (2, None)


@pytest.mark.parametrize(
    ("reply", "clarify"),
    [(Reply(text="A"), True), (Reply(text="Hmm"), False), (Reply(text="", finish="length"), True)],
)
async def test_nothing_else_is_followed_up(reply, clarify):
    assert len((await converse(reply, clarify=clarify))[1]) == 1
