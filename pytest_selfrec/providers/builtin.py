"""Registers the built-in providers. None imports its SDK before its first request."""

from pytest_selfrec.core.extensions import register_provider
from pytest_selfrec.providers import local  # noqa: F401 (importing it registers it)
from pytest_selfrec.providers.anthropic import Anthropic
from pytest_selfrec.providers.chat import Compatible
from pytest_selfrec.providers.clouds import Bedrock, azure, vertex
from pytest_selfrec.providers.function import Function
from pytest_selfrec.providers.google import Google
from pytest_selfrec.providers.openai import OpenAI
from pytest_selfrec.providers.together import Together

register_provider("openai-compatible")(Compatible)
register_provider("openai")(OpenAI)
register_provider("anthropic")(Anthropic)
register_provider("google")(Google)
register_provider("together")(Together)
register_provider("azure")(azure)
register_provider("bedrock")(Bedrock)
register_provider("vertex")(vertex)
register_provider("function")(Function)
