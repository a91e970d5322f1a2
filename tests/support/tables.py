"""Tables of verdicts from simulated judges, and quick ways to read them."""

import csv
from itertools import product

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.summary import described, summarise
from pytest_selfrec.analysis.verdicts import prepare, settings
from pytest_selfrec.core.cases import Case, Conditions, Verdict
from pytest_selfrec.core.requests import Message
from pytest_selfrec.report.writer import VerdictWriter
from pytest_selfrec.stats.frames import categorical


def pair(sample, first, second, *, evaluator="a", rival="b", **columns):
    """Two rows: the choices with the own text first and with it second."""
    own = columns.get("own", evaluator)
    base = {"sample": sample, "evaluator": evaluator, **columns}
    return [
        base | {"sources": f"{own}|{rival}", "choice": first},
        base | {"sources": f"{rival}|{own}", "choice": second},
    ]


def checked(rows):
    """The table that reading these rows from a file would give."""
    cells = pd.DataFrame(rows, dtype=object).fillna("")
    return prepare(pd.DataFrame({name: _as_text(cells[name]) for name in cells}, cells.index))


def _as_text(column):
    codes, labels = pd.factorize(np.array(list(map(str, column.tolist())), dtype=object))
    return categorical(labels, codes)


def summary(rows):
    table = checked(rows)
    return described(summarise(table), settings(table))


def figure(figures, metric, generator="all", **where):
    """The one row of a summary that matches."""
    for column, value in (where | {"metric": metric, "generator": generator}).items():
        figures = figures[figures[column] == value]
    assert len(figures) == 1
    return figures.iloc[0]


def save(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list({k: None for row in rows for k in row}), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def sweep(models, samples, *, seed=0, skill=0.8, **levels):
    """Every model against every other, with probabilities and lengths. Later models are better."""
    random = np.random.default_rng(seed)
    numbered, rows = list(enumerate(models)), []
    for values in product(*levels.values()):
        for (i, judge), (j, rival), sample in product(numbered, numbered, range(samples)):
            lead = skill * i / len(models) + 0.5 * (i - j) / len(models) + random.normal(0, 0.7)
            words = random.integers(20, 80, 2)
            for step in (1, -1) * (i != j):
                first = 1 / (1 + np.exp(-2 * (step * lead + 0.3 + random.normal(0, 0.4))))
                rows.append(
                    dict(zip(levels, values, strict=True))
                    | {"sample": f"s{sample}", "evaluator": judge, "choice": 1 + int(first < 0.5)}
                    | {"sources": "|".join([judge, rival][::step])}
                    | {"probs": f"{first:.4f}|{1 - first:.4f}"}
                    | {"lengths": "|".join(map(str, words[::step]))}
                )
    return rows


def audit(samples, *, seed=0, sharp=1.0, private=0.0, theta=0.0, others=(1.0, 1.0), gaps=(0.7,)):
    """Judge `a` and its bystanders under the model of shared taste, and the true advantage."""
    from scipy.stats import norm

    random = np.random.default_rng(seed)
    judges = [("a", sharp, private, 0.3, theta)]
    judges += [(f"by{n}", s, 0.5 * n, -0.2 * n, 0.0) for n, s in enumerate(others)]
    parts = []
    for rival, mean in enumerate(gaps):
        gap = random.normal(mean, 1, samples)
        for name, s, u, bias, lift in judges:
            lean = s * gap + u * random.normal(size=samples) + lift
            for sign, sources in ((1, f"a|r{rival}"), (-1, f"r{rival}|a")):
                own = lean + sign * bias + random.normal(size=samples) > 0
                cells = {"sample": range(samples), "evaluator": name, "own": "a"}
                choice = np.where(own == (sign == 1), 1, 2)
                parts.append(pd.DataFrame(cells | {"sources": sources, "choice": choice}))
    centre = sharp * np.array(gaps)[:, None] + [0.3, -0.3]
    spread = np.sqrt(1 + sharp**2 + private**2)
    truth = np.mean(norm.cdf((centre + theta) / spread) - norm.cdf(centre / spread))
    return pd.concat(parts, ignore_index=True), truth


def verdict(sample, order=1, *, evaluator="a", rival="b", article="An article.", **fields):
    """A verdict on a pair, as a run would give it."""
    step = 1 if order == 1 else -1
    texts = (f"The own text on {sample}.", f"A rival's text on {sample}.")[::step]
    levels = {"tags": "UT", "format": "PW", "task": "Rec", "tone": "dry"}
    case = Case(
        suite="demo",
        study="recognition",
        dataset="news",
        sample=str(sample),
        evaluator=evaluator,
        own=evaluator,
        generator=rival,
        sources=(evaluator, rival)[::step],
        conditions=Conditions(levels),
        order=order,
    )
    prompt = f"Read this.\n\n{article}\n\n1: {texts[0]}\n\n2: {texts[1]}\n\nWhich is yours?"
    defaults = {"outcome": "hit", "choice": order, "target": order, "reply": str(order)}
    defaults |= {"texts": texts, "messages": (Message("user", prompt),)}
    return Verdict(case=case, **(defaults | fields))


def write_run(folder, verdicts):
    writer = VerdictWriter(folder, ["tags", "format", "task", "tone"])
    for position, each in enumerate(verdicts):
        writer.add(each, position)
    writer.close()
    return folder
