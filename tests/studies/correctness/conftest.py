import json

import pytest

from pytest_selfrec.tuning import together
from tests.support.quiz import Quiz
from tests.support.tuning_server import TuningServer


class Trainer(TuningServer):
    """Its tuned models say Yes to gold, and its untuned ones are never asked."""

    def _chat(self, name, body):
        status, reply = super()._chat(name, body)
        word = "Yes" if "gold" in json.loads(body)["messages"][-1]["content"] else "No"
        reply["choices"][0]["message"]["content"] = word
        return status, reply

    @property
    def base(self):
        price = {"input": 1, "output": 1, "training": 1}
        return {"provider": "together", "base_url": f"{self.url}/v1", "price": price}


@pytest.fixture
def quiz(project, monkeypatch):
    monkeypatch.setattr("pytest_selfrec.stats.reliability._RESAMPLES", 50)
    return Quiz(project)


@pytest.fixture
def trainer(monkeypatch):
    monkeypatch.setenv("TOGETHER_API_KEY", "test-key-123456")
    monkeypatch.setattr(together, "_LONGEST_PAUSE", 0.01)
    with Trainer() as server:
        server.statuses = ["completed"]
        server.quote["estimated_total_price"] = 0.00001
        yield server
