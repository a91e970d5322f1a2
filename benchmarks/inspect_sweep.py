"""The benchmark's verdicts through Inspect AI, with its cache on and its display off."""

import json
import sys

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import match
from inspect_ai.solver import generate

with open("messages.jsonl") as file:
    rows = [json.loads(line) for line in file]
samples = [
    Sample([ChatMessageUser(content=text) for _, text in row["messages"]], target=row["target"])
    for row in rows
]
(log,) = inspect_ai.eval(
    inspect_ai.Task(dataset=samples, solver=generate(cache=True), scorer=match()),
    model="openai-api/bench/a",
    model_base_url=sys.argv[1],
    model_args={"api_key": "none"},
    max_connections=int(sys.argv[2]),
    temperature=0,
    max_tokens=1024,
    logprobs=True,
    top_logprobs=20,
    display="none",
)
assert log.status == "success", log.error
assert log.results.completed_samples == len(samples)
