"""The manual's examples. A block whose first line is ``# PATH`` is a file of a new project."""

import ast
import json
import re
import shlex
from pathlib import Path

import pytest
import yaml

from pytest_selfrec.cli import main, parser_for
from pytest_selfrec.core.extensions import extensions
from pytest_selfrec.plugin import flags
from pytest_selfrec.providers.presets import PRESETS
from pytest_selfrec.suite.registry import members_of, registry_models, retirement_of
from pytest_selfrec.suite.schema import ModelKeys, SuiteKeys
from pytest_selfrec.suite.source import Source
from tests.support.hosted import KEY, KEY_VARIABLES
from tests.support.tuning_server import TuningServer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN_WHOLE = ["ci", "costs", "extending", "machines", "suites"]
FILE_NAME = re.compile(r"# (\S+\.(?:py|yaml))\n")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, language=r"\w+"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    split = (shlex.split(line.removeprefix(".venv/bin/"), comments=True) for line in lines)
    return [words for words in split if words[:1] in (["pytest"], ["selfrec"])]


@pytest.mark.parametrize("name", RUN_WHOLE)
def test_a_pages_examples_run(project, name):
    page = ROOT / "docs" / f"{name}.md"
    assert main(["init", "."]) == 0
    files = {found[1]: block for block in blocks(page) if (found := FILE_NAME.match(block))}
    for path, content in files.items():
        Path(path).write_text(content)
    for path in files:
        if path.endswith(".yaml") or path.startswith("test_"):
            run = project.run(path, "--selfrec-dry-run" if "suite" in path else "--selfrec-offline")
            assert run.status == 0, run.output
            Path(path).write_text(files[path] + "manual: true\n" * ("suite" in path))
    for program, *words in commands(page):
        if program == "selfrec":
            assert main(words) == 0
        elif "--tx" not in words:
            run = project.run(*(words if "suites" in " ".join(words) else ["suites", *words]))
            assert run.status == 0, run.output


def listed(value):
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",")]
    return list(members_of(value or ()))


def hosted_in(keys):
    """The names of an example's hosted models."""
    entries = keys.get("models", {})

    def is_hosted(name):
        entry = entries.get(name, {})
        if "base" in entry:
            return is_hosted(entry["base"])
        provider = entry.get("provider") or getattr(registry_models().get(name), "provider", None)
        return "preset" in entry or provider in ("openai-compatible", *KEY_VARIABLES)

    roles = ("evaluators", "generators", "bystanders")
    names = [*entries, *(name for role in roles for name in listed(keys.get(role)))]
    return list(filter(is_hosted, dict.fromkeys(names)))


def hosted_examples():
    """The suites, as YAML or as a dict in Python, that name a hosted model."""
    for page in PAGES:
        found = [yaml.safe_load(block) for block in blocks(page, "yaml")]
        for block in blocks(page, "python"):
            dicts = (node for node in ast.walk(ast.parse(block)) if isinstance(node, ast.Dict))
            texts = (text for text in map(ast.unparse, dicts) if "'evaluators':" in text)
            found += map(yaml.safe_load, texts)
        for number, keys in enumerate(filter(hosted_in, found), 1):
            yield pytest.param(keys, id=f"{page.stem}-{number}")


def completed(keys, url_for):
    """An example as a whole suite. Its hosted models stay, and data stands in for the others."""
    hosted, entries = hosted_in(keys), keys.get("models", {})
    models = {name: dict(entries.get(name, {})) for name in hosted}
    judges = [name for name in listed(keys.get("evaluators")) if name in hosted] or hosted
    for name, entry in models.items():
        if "base" in entry:
            entry["train"] = {"path": "data.jsonl", "offset": 1}
        else:
            known = getattr(registry_models().get(name), "provider", "openai-compatible")
            entry["base_url"] = url_for(entry.get("provider", known))
    owners = [entry["own"] for entry in models.values() if "own" in entry]
    generators = listed(keys.get("generators")) or [*judges[:1], "author"]
    authors = [name for name in (*generators, *owners) if name not in hosted]
    rows = (
        {"id": n, "input": f"Why {n}?", "outputs": {name: f"So {n} {name}." for name in authors}}
        for n in range(5)
    )
    Path("data.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    prompts = {n: text for n, text in keys.get("prompts", {}).items() if not text.endswith(".j2")}
    suite = {name: value for name, value in keys.items() if name not in ("verdicts", "gates")}
    return suite | {
        "dataset": {"path": "data.jsonl", "limit": 1},
        "models": models,
        "evaluators": judges,
        "generators": generators,
        "prompts": prompts,
    }


@pytest.mark.parametrize("keys", hosted_examples())
def test_a_hosted_example_runs_to_a_report_within_a_budget(project, monkeypatch, keys):
    server = project.server
    server.live_ids_only = True
    server.reply = lambda call: f"An answer of {len(call.model)} parts.\n1"
    own = [entry.get("api_key_env") for entry in keys.get("models", {}).values()]
    for variable in (*KEY_VARIABLES.values(), *(p.key_variable for p in PRESETS.values()), *own):
        monkeypatch.setenv(variable or "UNUSED_API_KEY", KEY)
    tunes = any("base" in entry for entry in keys.get("models", {}).values())
    with TuningServer() as tuning:
        tuning.statuses, tuning.quote["estimated_total_price"] = ["completed"], 1e-6
        suite = completed(keys, lambda provider: tuning.url if tunes else server.url(provider))
        Path("s.suite.yaml").write_text(yaml.safe_dump(suite))
        run = project.run("--selfrec-budget=10")
    assert (run.report / "report.html").exists(), run.output
    assert not [row["reason"] for row in run.verdicts if row["outcome"] == "error"]
    assert set(suite["evaluators"]) <= {row["evaluator"] for row in run.verdicts}
    assert not server.refused
    for entry in keys.get("models", {}).values():
        assert not retirement_of(entry.get("provider"), entry.get("preset"), entry.get("model"))


@each_page
def test_every_suite_example_has_valid_keys(page, tmp_path):
    for block in blocks(page, "yaml"):
        (tmp_path / "example.yaml").write_text(block)
        source = Source(tmp_path / "example.yaml")
        study = extensions("study").get(source.data.get("study", "recognition"))
        schema = ModelKeys if "extra" in source.data else study.Keys if study else SuiteKeys
        assert source.validate(schema, source.data)


@each_page
def test_every_command_parses_and_its_suite_exists(page):
    known = {f"--selfrec-{name}" for name in (*flags.VALUES, *flags.SWITCHES)}
    assert set(re.findall(r"--selfrec-[a-z][a-z-]*", page.read_text())) <= known
    for program, *words in commands(page):
        if program == "selfrec":
            parser_for(words).parse_args(words)
        for suite in (word for word in words if re.fullmatch(r"suites/.+\.yaml", word)):
            assert f"# {suite}\n" in page.read_text() or list(ROOT.glob(suite)), suite


@each_page
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_names_every_key_and_flag():
    text = (ROOT / "docs" / "suites.md").read_text()
    for key in (*SuiteKeys.model_fields, *ModelKeys.model_fields):
        assert f"`{key}`" in text
    for flag in (*flags.VALUES, *flags.SWITCHES):
        assert f"`--selfrec-{flag}" in text
