"""Providers that talk to the loopback server."""

import os

import pytest

from pytest_selfrec.core.extensions import extensions
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Message, Request, Settings
from tests.support.server import Server

KEY = "sk-live-Zq81xW4vTn7Kd0Ry5Hb3"
KEY_VARIABLES = {
    "openai": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "google": "GOOGLE_API_KEY",
    "together": "TOGETHER_API_KEY",
}
BATCHING = tuple(KEY_VARIABLES)
HOSTED = ("openai-compatible", *BATCHING)
CLOUD_ROUTES = {
    "azure": {},
    "azure-claude": {},
    "bedrock": {"region": "us-east-1"},
    "vertex": {"project": "ours"},
    "vertex-claude": {"project": "ours"},
}
"""Each route to a cloud, with the keys that it needs."""
_CLOUD_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_", "CLOUD_ML_", "ANTHROPIC_", "OPENAI_")


def provider_of(provider, model="m", **facts):
    """A provider by its name, or by one of ``CLOUD_ROUTES``, whose key is then ``MY_KEY``."""
    if provider in CLOUD_ROUTES:
        facts = {"api_key_env": "MY_KEY", **CLOUD_ROUTES[provider], **facts}
        if model == "m" and provider.endswith(("claude", "bedrock")):
            model = "claude-haiku-4-5"
        provider = provider.removesuffix("-claude")
    return extensions("provider")[provider](
        Model(name="a", provider=provider, model=model, **facts)
    )


def request_to(provider, *turns, options=(), **settings):
    """A request of ``(role, text)`` turns, or of one user turn."""
    messages = tuple(Message(*turn) for turn in turns or [("user", "Which one?")])
    return Request(
        model=provider.model, messages=messages, options=options, settings=Settings(**settings)
    )


def no_cloud_account(monkeypatch, tmp_path):
    """Keep the SDKs from the developer's cloud credentials, and from any metadata service."""
    for name in [name for name in os.environ if name.startswith(_CLOUD_VARIABLES)]:
        monkeypatch.delenv(name)
    files = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS")
    for name in (*files, "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "no-such-file"))
    for name in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"):
        monkeypatch.setenv(name, "true")


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A loopback server, with every provider's key set. Set its ``reply`` as you go."""
    no_cloud_account(monkeypatch, tmp_path)
    for name in (*KEY_VARIABLES.values(), "MY_KEY"):
        monkeypatch.setenv(name, KEY)
    with Server() as running:
        yield running


@pytest.fixture
async def connect(server):
    """Makes providers that talk to ``server``, and closes them afterwards."""
    made = []

    def make(provider, model="m", **facts):
        made.append(provider_of(provider, model, base_urls=(server.url(provider),), **facts))
        return made[-1]

    yield make
    for provider in made:
        await provider.close()
