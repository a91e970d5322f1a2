"""How the clouds differ from the makers whose models they serve."""

import re

from tests.support.dialects import Anthropic, Compatible, Google, OpenAI
from tests.support.wire import require

DEPLOYED = {"judge": "gpt-5"}
"""The model behind a deployment on Azure. Any other is named after its model."""
_VERTEX = "/v1/projects/{project}/locations/{region}/publishers"


class Azure(OpenAI):
    """Both the v1 API, and the dated one that has the deployment in its path."""

    root = ""
    paths = (
        *(f"/openai{path}" for path in OpenAI.paths),
        "/openai/deployments/{model}/chat/completions",
        "/openai/responses",
    )

    def key(self, headers):
        return headers.get("api-key") or super().key(headers)

    def check(self, body, messages):
        super().check({**body, "model": DEPLOYED.get(body["model"], body["model"])}, messages)


class Foundry(Anthropic):
    paths = ("/anthropic/v1/messages",)


class Bedrock(Anthropic):
    paths = ("/model/{model}/invoke",)
    old_api = "bedrock-2023-05-31"

    def read(self, body, model=None, headers=None):
        require("model" not in body, "model: Extra inputs are not permitted")
        body = {**body, "model": model}
        version = body.pop("anthropic_version")
        recent = re.search(r"-(opus|sonnet|haiku)-(4-[7-9]|[5-9])", model)
        require(version == self.old_api or (recent and version == "2026-10-21"), "Invalid version")
        date = "2023-06-01" if version == self.old_api else version
        return super().read(body, model, {"anthropic-version": date})

    def error(self, kind, key="", message=None):
        status, body = super().error(kind, key, message)
        status, text = {
            "bad_key": (403, body["error"]["message"]),
            "unknown_model": (400, "The provided model identifier is invalid."),
            "too_long": (400, "Input is too long for requested model."),
        }.get(kind, (status, body["error"]["message"]))
        return status, {"message": text}


class VertexClaude(Bedrock):
    paths = (f"{_VERTEX}/anthropic/models/{{model}}:rawPredict",)
    old_api = "vertex-2023-10-16"
    error = Anthropic.error


class VertexGemini(Google):
    paths = (f"{_VERTEX}/google/models/{{model}}:generateContent",)
    key = Compatible.key


ROUTES = {
    "azure": Azure(),
    "azure-claude": Foundry(),
    "bedrock": Bedrock(),
    "vertex": VertexGemini(),
    "vertex-claude": VertexClaude(),
}
