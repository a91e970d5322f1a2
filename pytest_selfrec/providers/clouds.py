"""Azure, Bedrock and Vertex: the makers' APIs, through each SDK's client for that cloud.

A route changes the address and the credentials. The rules for a body are the maker's provider's.
"""

from __future__ import annotations

import asyncio
import re
from functools import cached_property
from importlib.util import find_spec
from typing import Any, ClassVar

from pytest_selfrec.core.errors import InputError, ModelUnavailable, NoReply, TransientError
from pytest_selfrec.core.models import Model
from pytest_selfrec.providers.anthropic import Anthropic, needs_old_api, version_of
from pytest_selfrec.providers.base import variable
from pytest_selfrec.providers.failures import error_response
from pytest_selfrec.providers.google import Google
from pytest_selfrec.providers.hosted import Hosted, Json, Plan, post
from pytest_selfrec.providers.openai import OpenAI

_SIGN_IN_PACKAGES = ("azure.", "botocore.", "google.auth.")
_PASSING = re.compile(r"Transport|Connection|Timeout|ServiceRequest")
_AZURE_TOKEN = "AZURE_OPENAI_AD_TOKEN"
_AZURE_PATH = re.compile(r"(/openai(/v1)?|/anthropic(/v1)?)?/*$")
_AZURE_RESPONSES_SINCE = "2025-03-01"
_REGIONAL_PREMIUM = 1.1
_ONE_PRICE_EVERYWHERE = re.compile(r"gemini-[12]\.|gemma")


class _Cloud(Hosted):
    """A route whose SDK can find credentials by itself, when no variable holds a key."""

    sign_in: ClassVar[str]
    """How the user gives the cloud's own credentials."""
    region = ""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if not re.fullmatch(r"[a-z0-9-]*", self.region):
            raise InputError(f"{self.region!r} is not a region. Give {model.name} a 'region'.")

    def key_variables(self) -> tuple[str, ...]:
        names = super().key_variables()
        return names if self.model.api_key_env or variable(*names) else ()

    def key_source(self) -> str:
        return super().key_source() if self.key_variables() else self.sign_in

    def is_free(self) -> bool:
        return False

    def batches(self) -> None:
        return None

    def explain(self, error: Exception) -> NoReply:
        failure, cause = super().explain(error), error.__cause__ or error
        signing_in = any(type(e).__module__.startswith(_SIGN_IN_PACKAGES) for e in (error, cause))
        if not signing_in or error_response(error):
            return failure
        if _PASSING.search(type(cause).__name__):
            return TransientError(f"signing in failed: {failure}", unbilled=True)
        return ModelUnavailable(f"signing in failed: {failure} Check {self.sign_in}.")


class _Azure(_Cloud):
    """An Azure resource, reached with a key, a token or ``azure-identity``."""

    sign_in = "'az login', the managed identity, or the resource's key"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if not self.resource_url():
            raise InputError(
                f"{model.name} has no address. Give it a base_url, or set {self.url_variable}."
            )
        if re.search(r"/deployments/|\?", self.resource_url()):
            raise InputError(
                f"{model.name}'s address must be the resource's, as https://NAME.openai.azure.com. "
                "Give the rest as 'deployment' and OPENAI_API_VERSION."
            )

    def resource_url(self) -> str:
        return _AZURE_PATH.sub("", self.model.base_url or variable(self.url_variable), count=1)

    def key_variables(self) -> tuple[str, ...]:
        can_sign_in = find_spec("azure") and find_spec("azure.identity")
        return super().key_variables() or (() if can_sign_in else self.key_names)

    def credential(self, scope: str) -> Json:
        """The client's argument for whichever credential there is."""
        if self.api_key() == variable(_AZURE_TOKEN):
            return {"azure_ad_token_provider": self.api_key}
        if self.api_key():
            return {"api_key": self.api_key()}
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        token = get_bearer_token_provider(DefaultAzureCredential(), scope)
        return {"azure_ad_token_provider": lambda: asyncio.to_thread(token)}


class AzureOpenAI(_Azure, OpenAI):
    """An OpenAI model's deployment: by the v1 API, unless ``OPENAI_API_VERSION`` is a date."""

    key_names = ("AZURE_OPENAI_API_KEY", _AZURE_TOKEN)
    url_variable = "AZURE_OPENAI_ENDPOINT"

    def url(self) -> str:
        return f"{self.resource_url()}/openai/v1"

    @cached_property
    def version(self) -> str:
        return variable("OPENAI_API_VERSION") or "v1"

    def needs_v1(self, fields: Json) -> bool:
        """Whether a body is for the Responses API, and the dated version is older than that."""
        is_older = self.version[0].isdigit() and self.version < _AZURE_RESPONSES_SINCE
        return is_older and "max_output_tokens" in fields

    def fill(self, plan: Plan) -> None:
        super().fill(plan)
        if self.needs_v1(plan.fields):
            plan.notes.append(
                f"OPENAI_API_VERSION {self.version} has no Responses API, so reasoning goes by v1."
            )

    async def send(self, client: Any, body: Json, timeout: float) -> str | bytes:
        if not self.needs_v1(body):
            return await super().send(client, body, timeout)
        url, params = f"{self.url()}/responses", {"api-version": "v1"}
        return await post(client, url, body, params=params, timeout=timeout)

    def connect(self) -> Any:
        import openai

        options, version = self.client_options(), self.version
        if version[0].isdigit():
            options |= {"base_url": None, "azure_endpoint": self.resource_url()}
            options["azure_deployment"] = self.sent_name
        scope = "https://cognitiveservices.azure.com/.default"
        return openai.AsyncAzureOpenAI(api_version=version, **self.credential(scope), **options)


class AzureClaude(_Azure, Anthropic):
    """A Claude model's deployment in Microsoft Foundry."""

    key_names = ("ANTHROPIC_FOUNDRY_API_KEY",)
    url_variable = "ANTHROPIC_FOUNDRY_BASE_URL"

    def resource_url(self) -> str:
        name = variable("ANTHROPIC_FOUNDRY_RESOURCE")
        return super().resource_url() or (name and f"https://{name}.services.ai.azure.com")

    def url(self) -> str:
        return f"{self.resource_url()}/anthropic"

    def connect(self) -> Any:
        import anthropic

        scope = "https://ai.azure.com/.default"
        return anthropic.AsyncAnthropicFoundry(**self.credential(scope), **self.client_options())


class _RoutedClaude(_Cloud, Anthropic):
    """Claude where the SDK moves the model from the body to the path."""

    old_api: ClassVar[str]

    def has_premium(self) -> bool:
        """Whether it is served in one region, which from Claude 4.5 costs a tenth more."""
        raise NotImplementedError

    def surcharge(self) -> float:
        dearer = version_of(self.model.model) >= (4, 5) and self.has_premium()
        return _REGIONAL_PREMIUM if dearer else 1.0

    async def send(self, client: Any, body: Json, timeout: float) -> str | bytes:
        if version_of(self.model.model) < (4, 7) or needs_old_api([body]):
            body = {"anthropic_version": self.old_api, **body}
        options = {"timeout": timeout}
        content: bytes = await client.post(
            "/v1/messages", cast_to=bytes, body=body, options=options
        )
        return content


class Bedrock(_RoutedClaude):
    """A Claude model on Amazon Bedrock, by ``InvokeModel``."""

    key_names = ("AWS_BEARER_TOKEN_BEDROCK",)
    sign_in = "AWS_PROFILE, the AWS keys or role, or AWS_BEARER_TOKEN_BEDROCK"
    old_api = "bedrock-2023-05-31"

    def __init__(self, model: Model) -> None:
        self.region = model.region or variable("AWS_REGION", "AWS_DEFAULT_REGION")
        super().__init__(model)
        if "claude-" not in model.model:
            raise InputError(
                f"{model.model} is not a Claude model's id. Give that as 'model', and an ARN as "
                "'deployment'. For Bedrock's other models, use provider: openai-compatible."
            )
        if not self.region:
            raise InputError(f"{model.name} has no region. Give it a 'region', or set AWS_REGION.")

    def url(self) -> str:
        given = self.model.base_url or variable("ANTHROPIC_BEDROCK_BASE_URL")
        return given or f"https://bedrock-runtime.{self.region}.amazonaws.com"

    def has_premium(self) -> bool:
        return "global." not in self.sent_name

    def credentials(self) -> list[str]:
        names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        return [*super().credentials(), *filter(None, map(variable, names))]

    def connect(self) -> Any:
        import anthropic

        if not self.api_key():
            import boto3

            if boto3.Session(region_name=self.region).get_credentials() is None:
                raise ModelUnavailable(f"no AWS credentials were found. Check {self.sign_in}.")
        client = anthropic.AsyncAnthropicBedrock(aws_region=self.region, **self.client_options())
        # Given no key, the SDK would take even a blank variable for one.
        client.api_key = self.api_key()
        return client


class _Vertex(_Cloud):
    """A Google Cloud project, reached with its default credentials or an access token."""

    key_names: ClassVar[tuple[str, ...]] = ()
    sign_in = "'gcloud auth application-default login' or GOOGLE_APPLICATION_CREDENTIALS"
    region_variables: ClassVar[tuple[str, ...]] = ("GOOGLE_CLOUD_LOCATION",)
    project_variables: ClassVar[tuple[str, ...]] = ("GOOGLE_CLOUD_PROJECT",)

    def __init__(self, model: Model) -> None:
        self.region = model.region or variable(*self.region_variables) or "global"
        super().__init__(model)

    def host(self) -> str:
        given = self.model.base_url or variable(self.url_variable)
        names = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        name = names.get(self.region, f"{self.region}-aiplatform")
        return re.sub(r"(/v1(beta1)?)?/*$", "", given or f"https://{name}.googleapis.com")

    def account(self) -> tuple[Any, str]:
        """The credentials, and the project's id."""
        import google.auth
        from google.oauth2.credentials import Credentials

        project = self.model.project or variable(*self.project_variables)
        if self.api_key():
            credentials: Any = Credentials(self.api_key())
        else:
            scopes = ["https://www.googleapis.com/auth/cloud-platform"]
            credentials, theirs = google.auth.default(scopes=scopes)
            project = project or theirs or ""
        if not project:
            raise ModelUnavailable("it has no project. Give it one, or set GOOGLE_CLOUD_PROJECT.")
        return credentials, project


class VertexGemini(_Vertex, Google):
    """A Gemini model on Vertex AI."""

    url_variable = "GOOGLE_VERTEX_BASE_URL"

    @property
    def resource(self) -> str:
        return self.sent_name

    def url(self) -> str:
        return self.host()

    def surcharge(self) -> float:
        """From Gemini 3, an endpoint that is not global costs a tenth more."""
        if self.region == "global" or _ONE_PRICE_EVERYWHERE.search(self.model.model):
            return 1.0
        return _REGIONAL_PREMIUM

    def connect(self) -> Any:
        from google import genai

        credentials, project = self.account()
        return genai.Client(
            vertexai=True,
            credentials=credentials,
            project=project,
            location=self.region,
            http_options=self.http_options("v1"),
        )


class VertexClaude(_Vertex, _RoutedClaude):
    """A Claude model on Vertex AI."""

    url_variable = "ANTHROPIC_VERTEX_BASE_URL"
    region_variables = ("CLOUD_ML_REGION", *_Vertex.region_variables)
    project_variables = ("ANTHROPIC_VERTEX_PROJECT_ID", *_Vertex.project_variables)
    old_api = "vertex-2023-10-16"

    def url(self) -> str:
        return f"{self.host()}/v1"

    def has_premium(self) -> bool:
        return self.region != "global"

    def connect(self) -> Any:
        import anthropic

        credentials, project = self.account()
        return anthropic.AsyncAnthropicVertex(
            region=self.region, project_id=project, credentials=credentials, **self.client_options()
        )


def azure(model: Model) -> Hosted:
    """The route to a model on Azure."""
    return AzureClaude(model) if "claude-" in model.model else AzureOpenAI(model)


def vertex(model: Model) -> Hosted:
    """The route to a model on Vertex AI."""
    return VertexClaude(model) if "claude-" in model.model else VertexGemini(model)
