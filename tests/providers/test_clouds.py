"""What is particular to Azure, Bedrock and Vertex. The contract's tests cover the rest."""

import asyncio
import json
import os
import signal
import sys
import time
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from pytest_selfrec.core.errors import MissingKey, ModelUnavailable
from pytest_selfrec.core.requests import Usage
from pytest_selfrec.providers.prices import price_of
from tests.support import direct
from tests.support.hosted import CLOUD_ROUTES, KEY, no_cloud_account, provider_of, request_to
from tests.support.server import Answer, Raw

TOKEN = "ya29.Zk3Jd81hQw5Lp0Vx7Nc2"
HAIKU = "claude-haiku-4-5"
ARN = "arn:aws:bedrock:us-east-1:1:application-inference-profile/x1"
AWS = {"AWS_ACCESS_KEY_ID": "AKIAFAKE", "AWS_SECRET_ACCESS_KEY": KEY, "AWS_SESSION_TOKEN": TOKEN}


@pytest.fixture(autouse=True)
def only_fake_credentials(monkeypatch, tmp_path):
    no_cloud_account(monkeypatch, tmp_path)
    monkeypatch.setenv("MY_KEY", KEY)


async def ask_thrice(provider, **settings):
    for text in ("one", "two", "three"):
        await provider.complete(request_to(provider, ("user", text), **settings))


@pytest.mark.parametrize(
    ("version", "think", "path"),
    [
        ("", False, "/v1/chat/completions?api-version=v1"),
        ("2025-04-01", False, "/deployments/judge/chat/completions?api-version=2025-04-01"),
        ("2025-04-01", True, "/responses?api-version=2025-04-01"),
    ],
)
async def test_azure_gets_the_deployment_and_the_models_rules(
    connect, server, monkeypatch, version, think, path
):
    monkeypatch.setenv("OPENAI_API_VERSION", version)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", TOKEN)
    provider = connect("azure", "gpt-5", deployment="judge", api_key_env=None)
    await ask_thrice(provider, think=think)
    for call in server.calls:
        assert (call.wire[0], call.headers["api-key"]) == (f"/azure/openai{path}", TOKEN)
        assert (call.model, "temperature" in call.body) == ("judge", False)
        assert KEY not in str(call.wire)


async def test_azure_takes_a_token_or_signs_in(connect, server, monkeypatch):
    monkeypatch.setitem(sys.modules, "azure", None)
    with pytest.raises(MissingKey, match="AZURE_OPENAI_API_KEY or AZURE_OPENAI_AD_TOKEN"):
        await ask_thrice(connect("azure", api_key_env=None))
    identity = SimpleNamespace(
        __spec__=ModuleSpec("azure", None),
        DefaultAzureCredential=object,
        get_bearer_token_provider=lambda credential, scope: lambda: "signed-in",
    )
    for name in ("azure", "azure.identity"):
        monkeypatch.setitem(sys.modules, name, identity)
    for route in ("azure", "azure-claude"):
        await ask_thrice(connect(route, api_key_env=None))
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", TOKEN)
    await ask_thrice(connect("azure", api_key_env=None))
    sent = [call.headers["Authorization"] for call in server.calls]
    assert sent == ["Bearer signed-in"] * 6 + [f"Bearer {TOKEN}"] * 3


async def test_bedrock_signs_every_request(connect, server, monkeypatch):
    for name, value in {**AWS, "AWS_BEARER_TOKEN_BEDROCK": ""}.items():
        monkeypatch.setenv(name, value)
    provider = connect("bedrock", deployment=ARN, api_key_env=None, headers={"X-A": "${MY_KEY}"})
    await ask_thrice(provider)
    assert [call.model for call in server.calls] == [ARN] * 3
    signer = SigV4Auth(Credentials(*AWS.values()), "bedrock", "us-east-1")
    for call in server.calls:
        _, names, signature = (
            p.partition("=")[2] for p in call.headers["Authorization"].split(", ")
        )
        url = f"http://127.0.0.1:{server.port}{call.wire[0]}"
        headers = {name: call.headers[name] for name in names.split(";")}
        request = AWSRequest("POST", url, headers, call.wire[2])
        request.context["timestamp"] = call.headers["X-Amz-Date"]
        text = signer.string_to_sign(request, signer.canonical_request(request))
        assert signer.signature(text, request) == signature
    server.reply = lambda call: Raw({"message": f"It should have been {TOKEN}"}, 403)
    with pytest.raises(ModelUnavailable, match=r"been \[key\]. Check AWS_PROFILE"):
        await ask_thrice(provider)


@pytest.mark.parametrize("route", ["vertex", "vertex-claude"])
async def test_vertex_uses_the_default_credentials(connect, server, monkeypatch, tmp_path, route):
    # The token is good until 2999, so that nothing is renewed.
    account = dict.fromkeys(("client_id", "client_secret", "refresh_token"), "x")
    account |= {"type": "authorized_user", "token": TOKEN, "expiry": "2999-01-01T00:00:00Z"}
    (tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "theirs")
    provider = connect(route, api_key_env=None, project=None, region="europe-west4")
    await ask_thrice(provider)
    for call in server.calls:
        assert "/projects/theirs/locations/europe-west4/" in call.wire[0]
        assert call.headers["Authorization"] == f"Bearer {TOKEN}"
        assert KEY not in str(call.wire)
    server.reply = lambda call: Raw({"error": {"message": f"{TOKEN} has expired"}}, 401)
    with pytest.raises(ModelUnavailable, match=r"\[key\] has expired. Check 'gcloud"):
        await ask_thrice(provider)


@pytest.mark.parametrize(("route", "says"), [("bedrock", "AWS_PROFILE"), ("vertex", "gcloud")])
async def test_without_credentials_the_model_stops_and_nothing_is_sent(
    connect, server, route, says
):
    with pytest.raises(ModelUnavailable, match=says):
        await ask_thrice(connect(route, api_key_env=None))
    assert not server.calls


@pytest.mark.parametrize(
    ("route", "model", "facts", "url", "dollars"),
    [
        ("azure", "gpt-4o", {"deployment": "gpt-4o-mini"}, "https://r.example/openai/v1", 2.5),
        ("azure-claude", HAIKU, {}, "https://r.services.ai.azure.com/anthropic", 1),
        ("bedrock", f"global.anthropic.{HAIKU}-20251001-v1:0", {}, "runtime.us-east-1.amazon", 1),
        ("bedrock", "eu.anthropic.claude-opus-4-6-v1", {}, "runtime.us-east-1.amazon", 5.5),
        ("bedrock", HAIKU, {"deployment": ARN}, "runtime.us-east-1.amazon", 1.1),
        ("vertex", "gemini-3.5-flash", {"region": "eu"}, "//aiplatform.eu.rep.googleapis", 1.65),
        ("vertex-claude", f"{HAIKU}@20251001", {}, "//aiplatform.googleapis.com/v1", 1),
        ("vertex-claude", HAIKU, {"region": "us-east5"}, "//us-east5-aiplatform.", 1.1),
    ],
)
def test_the_price_follows_the_model(monkeypatch, route, model, facts, url, dollars):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://r.example/openai/v1/")
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_RESOURCE", "r")
    provider = provider_of(route, model, **facts)
    assert url in provider.url()
    tariff = price_of(provider.model, provider.surcharge())
    assert tariff.cost(Usage(1000, 0)) == pytest.approx(dollars / 1000)


def cloud_suite(project, routes=tuple(CLOUD_ROUTES), samples=1, **more):
    ids = {"azure": "gpt-4o", "vertex": "gemini-2.5-flash-lite"}
    models = {
        route: {
            "provider": route.removesuffix("-claude"),
            "model": ids.get(route, HAIKU),
            "base_url": project.server.url(route),
            "api_key_env": "MY_KEY",
            **CLOUD_ROUTES[route],
            **more,
        }
        for route in routes
    }
    project.suite(
        samples=samples, models={**models, "b": {}}, evaluators=list(routes), generators=["b"]
    )


def test_no_secret_reaches_the_store_or_the_report(project, monkeypatch):
    monkeypatch.setenv("GATEWAY", TOKEN)
    cloud_suite(project, headers={"X-Gateway": "GATEWAY"})
    errors = iter([{"code": "content_filter"}, {}] * 5)
    project.judge = lambda call: Raw({"error": {**next(errors), "message": f"{KEY} {TOKEN}"}}, 400)
    run = project.run("--showlocals", "--junitxml=junit.xml")
    assert {row["outcome"] for row in run.verdicts} == {"invalid", "error"}
    assert [call.headers["X-Gateway"] for call in project.judged] == [TOKEN] * 10
    files = [path.read_bytes() for path in project.path.rglob("*") if path.is_file()]
    for content in [run.output.encode(), *files]:
        assert KEY[8:].encode() not in content
        assert TOKEN[8:].encode() not in content


def test_the_manuals_example_runs(project, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "providers.md").read_text()
    models = yaml.safe_load(page.partition("## Cloud routes")[2].split("```")[1][4:])["models"]
    for entry in models.values():
        entry |= {"base_url": project.server.url(entry["provider"]), "api_key_env": "MY_KEY"}
    monkeypatch.setenv("GATEWAY_TOKEN", TOKEN)
    monkeypatch.setattr("tests.support.clouds.DEPLOYED", {"judge": "gpt-4o"})
    project.suite(samples=1, models=models, evaluators=list(models))
    run = direct.run()
    assert (run.passed, project.server.refused) == (True, [])
    assert all(entry["spent"]["usd"] > 0 for entry in run.manifest["models"].values())


def test_a_deployment_that_serves_another_model_is_stopped(project):
    cloud_suite(project, ["azure"], deployment="ours")
    project.write = lambda call: Answer("Text.", served="gpt-4.1-2025-04-14")
    run = direct.run()
    assert (run.passed, project.judged) == (False, [])
    assert "gpt-4.1-2025-04-14 answered in place of gpt-4o" in run.output


@pytest.mark.parametrize(
    ("route", "keys", "keywords", "says"),
    [
        ("azure", {}, {"batch": True}, "batches are not supported"),
        ("azure", {"region": "eastus"}, {}, "only a model on bedrock or vertex has a region"),
        ("azure", {"base_url": None}, {}, "set AZURE_OPENAI_ENDPOINT"),
        ("azure", {"base_url": "http://127.0.0.1/openai/deployments/x"}, {}, "the resource's"),
        ("bedrock", {"region": None}, {}, "set AWS_REGION"),
        ("bedrock", {"model": ARN}, {}, "not a Claude model's id"),
        ("vertex", {"region": "x.example/"}, {}, "such as us-east-1"),
        ("vertex", {"headers": {"X-Key": TOKEN}}, {}, "must come from the environment"),
    ],
)
def test_what_a_route_cannot_honour_is_refused(project, route, keys, keywords, says):
    cloud_suite(project, [route], **keys)
    refusal = direct.refusal(**keywords)
    assert says in refusal
    assert TOKEN not in refusal
    assert not project.server.calls


@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize(
    "route",
    ["azure", *(pytest.param(it, marks=pytest.mark.slow) for it in CLOUD_ROUTES if it != "azure")],
)
@pytest.mark.ci
def test_a_killed_run_repeats_no_answered_request_and_a_budget_holds(project, route):
    cloud_suite(project, [route], samples=12, concurrency=4)

    async def judge(call):
        await asyncio.sleep(60 * (len(project.judged) > 8))
        return "1"

    project.judge = judge
    process = project.start()
    while len(project.judged) < 12:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    answered = {call.prompt for call in project.judged[:8]}
    project.server.calls.clear()
    project.judge = lambda call: Answer("1", usage=(call.prompt_tokens, call.cap - 1))
    budget = 0.003 if route == "vertex" else 0.04
    run = direct.run(budget=budget)
    assert "Stopped at the budget" in run.output
    assert 0 < run.manifest["models"][route]["spent"]["usd"] <= budget
    assert direct.run().passed
    assert len(project.judged) == 24 - 8
    assert not answered & {call.prompt for call in project.judged}
