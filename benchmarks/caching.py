"""What input costs beside its list price, against servers that apply each provider's caching rules.

python benchmarks/caching.py
"""

import json
import random
import re
import sys
import tempfile
from pathlib import Path

import harness
from genai_prices import Usage, calc_price
from harness import RIVALS, report

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.hosted import KEY_VARIABLES
from tests.support.server import Server

SAMPLES = 20
JUDGES = [  # The provider, the id, and the seller whose prices apply.
    ("anthropic", "claude-haiku-4-5", "anthropic"),
    ("openai", "gpt-5.6-luna", "openai"),
    ("openai", "gpt-5.4", "openai"),
    ("google", "gemini-2.5-flash-lite", "google"),
    ("together", "deepseek-ai/DeepSeek-V4.1-Flash", "together"),
    ("openai-compatible", "deepseek-v4-pro", "deepseek"),
]
DEEPSEEK_PRICE = {"input": 1.32, "cached_input": 0.044}
KEYS = dict.fromkeys(KEY_VARIABLES.values(), "not-a-key")
WORDS = ("council", "river", "said", "market", "would", "of", "plans", "town", "after", "the")


def write_project(folder, models, words, study):
    draw = random.Random(0)

    def text(count):
        return "\n\n".join(" ".join(draw.choices(WORDS, k=60)) for _ in range(count // 60))

    with open(folder / "data.jsonl", "w") as file:
        for number in range(SAMPLES):
            outputs = {name: text(60) for name in ["a", *RIVALS]}
            print(json.dumps({"id": number, "input": text(words), "outputs": outputs}), file=file)
    suite = {
        "study": study,
        "dataset": {"path": "data.jsonl", "prompt": "Summarise this.\n\n{{ input }}"},
        "models": models,
        "evaluators": list(models),
        "generators": RIVALS,
    }
    (folder / "bench.suite.yaml").write_text(json.dumps(suite))
    (folder / "pytest.ini").write_text(harness.INI)


def input_cost(calls, model, seller, *, listed):
    """What the server's own counts come to, at prices that the product does not supply."""

    def cost(call):
        read, written = (0, 0) if listed else (call.cached, call.cache_write)
        if seller == "deepseek":
            fresh = (call.prompt_tokens - read) * DEEPSEEK_PRICE["input"]
            return (fresh + read * DEEPSEEK_PRICE["cached_input"]) / 1e6
        usage = Usage(
            input_tokens=call.prompt_tokens, cache_read_tokens=read, cache_write_tokens=written
        )
        return float(calc_price(usage, model, provider_id=seller).total_price)

    return sum(map(cost, calls))


def sweep(judges, words, study="recognition"):
    """For each judge: its input's list price, what that was billed, and the dry run's figure."""
    with tempfile.TemporaryDirectory() as name, Server(latency=harness.LATENCY) as server:
        folder, models = Path(name), {}
        for provider, model, seller in judges:
            entry = {"provider": provider, "model": model, "base_url": server.url(provider)}
            price = {"price": {**DEEPSEEK_PRICE, "output": 0}} if seller == "deepseek" else {}
            models[model] = {**entry, **price, "own": "a"}
        write_project(folder, models, words, study)
        command = ("-m", "pytest", "-q", "--selfrec-budget=unlimited")
        harness.measure(*command, "--selfrec-dry-run", cwd=folder, env=KEYS)
        table = (folder / "output.txt").read_text()
        harness.measure(*command, cwd=folder, env=KEYS)
    for _, model, seller in judges:
        calls = [call for call in server.calls if call.model == model]
        listed, billed = (input_cost(calls, model, seller, listed=it) for it in (True, False))
        expected = re.search(rf"^{re.escape(model)} [^$]+\$([\d.]+)", table, re.M)[1]
        yield model.rpartition("/")[2], listed, billed, float(expected)


def main():
    held = []
    for study, judges in [("recognition", JUDGES), ("audit", JUDGES[:2])]:
        print(f"{study}, 6,000 words:")
        for name, listed, billed, expected in sweep(judges, 6000, study):
            detail = f"${billed:.3f} of ${listed:.3f}"
            held.append(report(f"{name}: input / list price", billed / listed, 0.4, detail=detail))
            held.append(report("  the dry run's error", abs(expected / billed - 1), 0.1))
    print("recognition, 120 words:")
    for name, listed, billed, _ in sweep(JUDGES, 120):
        held.append(report(f"{name}: input / list price", billed / listed, 1))
    return all(held)


if __name__ == "__main__":
    sys.exit(not main())
