"""Chat completions: the format of OpenAI and Together, and any other server that speaks it."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Any

from pytest_selfrec.core.errors import InputError, ModelUnavailable, NoReply, suggest
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import NO_LOGPROB, Finish, Message, Reply, Request, Token, Usage
from pytest_selfrec.providers.base import Caching
from pytest_selfrec.providers.failures import (
    ErrorResponse,
    fills_window,
    token,
    tokens_if_sound,
    unknown_finish,
)
from pytest_selfrec.providers.hosted import Hosted, Json, Plan, post
from pytest_selfrec.providers.presets import PRESETS, Preset

ALWAYS_THINKS = re.compile(
    r"gpt-oss|(?<!non)-(thinking|reasoning)|deepseek-r1|minimax-m[12]|qwq|grok-3-mini",
    re.IGNORECASE,
)
"""The ids of models whose reasoning has no off switch, whoever serves them."""
NEVER_THINKS = re.compile(
    r"llama|mi[sx]tral|gemma-?[23]|qwen[12]|instruct|moonshot-v1", re.IGNORECASE
)
"""The ids of models that have no reasoning to switch off."""

_FINISHES: dict[str, Finish] = {
    # Some small servers give no finish at all.
    **dict.fromkeys(("", "stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "model_length", "max_tokens"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "sensitive"), "refusal"),
}
_NO_PRESET = Preset(url="")
_FIREWORKS_UNSTREAMED = 16_000
_FIXED_TEMPERATURE = re.compile(r"kimi-(k2\.[5-9]|k[3-9])")
_ECHO = {"continue_final_message": True, "add_generation_prompt": False, "prompt_logprobs": 0}
_SPACES = re.compile(r"[\s▁]+")


class Chat(Hosted):
    """A provider that speaks chat completions."""

    def compose(self, plan: Plan, messages: list[Message], top_logprobs: int) -> Json:
        return {
            "model": self.sent_name,
            "messages": [{"role": role, "content": text} for role, text in messages],
            **(self.ask_logprobs(top_logprobs) if top_logprobs else {}),
            **plan.fields,
        }

    def ask_logprobs(self, count: int) -> Json:
        return {"logprobs": True, "top_logprobs": count}

    def read(self, data: Json) -> Reply:
        choice = data["choices"][0]
        if choice.get("error"):
            raise ErrorResponse(choice["error"])
        reason, usage = str(choice.get("finish_reason") or "").lower(), _usage_of(data.get("usage"))
        if reason not in _FINISHES:
            raise unknown_finish(reason, usage)
        filtered = _FINISHES[reason] == "refusal"
        message = (choice.get("message") or {}) if filtered else choice["message"]
        refusal = message.get("refusal")
        return Reply(
            text=_text_of(message.get("content")) or refusal or "",
            reasoning=_trace_of(message),
            finish="refusal" if refusal else _FINISHES[reason],
            tokens=tokens_if_sound(_tokens_of, choice),
            usage=usage,
            served=str(data.get("model") or ""),
        )


def _text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in content or ())


def _trace_of(message: Json) -> str:
    trace = message.get("reasoning") or message.get("reasoning_content")
    if isinstance(trace, str):
        return trace
    details = message.get("reasoning_details") or ()
    return "".join(part.get("text") or part.get("summary") or "" for part in details)


def _tokens_of(choice: Json) -> tuple[Token, ...]:
    logprobs = choice.get("logprobs") or {}
    if content := logprobs.get("content"):
        return tuple(
            token(entry["token"], entry.get("logprob"), _pairs(entry.get("top_logprobs")))
            for entry in content
        )
    texts = logprobs.get("tokens") or ()
    tops = logprobs.get("top_logprobs") or choice.get("top_logprobs") or ()
    if isinstance(tops, dict):
        # One mapping for the whole reply says nothing of its position, unless there is only one.
        tops = [tops] if len(texts) == 1 else ()
    return tuple(
        token("" if text is None else text, logprob, _pairs(tops[i]) if i < len(tops) else ())
        for i, (text, logprob) in enumerate(
            zip(texts, logprobs.get("token_logprobs") or (), strict=True)
        )
    )


def _pairs(top: Json | list[Json] | None) -> list[tuple[str, float | None]]:
    if isinstance(top, dict):
        return list(top.items())
    return [(entry["token"], entry.get("logprob")) for entry in top or ()]


def _usage_of(usage: Json | None) -> Usage | None:
    if not usage or not usage.get("prompt_tokens") or usage.get("completion_tokens") is None:
        return None
    read, written = int(usage["prompt_tokens"]), int(usage["completion_tokens"])
    details = {
        **usage,
        **(usage.get("prompt_tokens_details") or {}),
        **(usage.get("completion_tokens_details") or {}),
    }
    reasoning = int(details.get("reasoning_tokens") or 0)
    # Some servers count reasoning beside the completion. The total, or its size, gives that away.
    if reasoning > written:
        written += reasoning
    written = max(written, int(usage.get("total_tokens") or 0) - read)
    cached = details.get("cached_tokens") or details.get("prompt_cache_hit_tokens")
    cache_write = details.get("cache_write_tokens")
    return Usage(read, written, reasoning, int(cached or 0), int(cache_write or 0))


class Compatible(Chat):
    """A server at ``base_url``, or a service that a preset names."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if model.preset and model.preset not in PRESETS:
            raise InputError(f"{model.preset!r} is not a preset. {suggest(model.preset, PRESETS)}")
        if not model.preset and not model.base_url:
            raise InputError(f"{model.name} has no address. Give it a base_url or a preset.")
        self._preset = PRESETS[model.preset] if model.preset else _NO_PRESET
        self.top_logprobs = min(self.top_logprobs, self._preset.top_logprobs)
        self._headers: Json = {}
        self._must_reason = False

    def url(self) -> str | None:
        return self.model.base_url or self._preset.url

    def key_variables(self) -> tuple[str, ...]:
        name = self.model.api_key_env or self._preset.key_variable
        return (name,) if name else ()

    def connect(self) -> Any:
        import openai

        # The SDK reads OpenAI's own credentials from the environment. None may reach this server.
        ambient = [
            line.partition(":")[0] for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").split("\n")
        ]
        client = openai.AsyncOpenAI(
            api_key=self.api_key() or "unused", admin_api_key="", **self.client_options()
        )
        client.organization = client.project = None
        self._headers = {name.strip(): openai.omit for name in ambient if name.strip()}
        self._headers["Authorization"] = (
            f"Bearer {client.api_key}" if self.api_key() else openai.omit
        )
        self._headers |= self.headers()
        return client

    async def send(self, client: Any, body: Json, timeout: float) -> str | bytes:
        return await post(client, "/chat/completions", body, headers=self._headers, timeout=timeout)

    def caching(self) -> Caching:
        at_deepseek = not self.model.preset and re.match(r"deepseek-[^/]+$", self.model.model)
        return Caching(misses=2 if at_deepseek else 1)

    def echoes(self) -> bool:
        """Whether the server may give a prompt's logprobs.

        Only vLLM's ``prompt_logprobs`` is known. A server with no preset may be vLLM.
        """
        return self.model.preset in (None, "vllm")

    def body(self, request: Request) -> Json:
        return super().body(request) | (_ECHO if request.echo else {})

    def read_echo(self, request: Request, data: Json) -> Reply:
        reply = self.read(data)
        failure: NoReply = ModelUnavailable(
            "the server gives no prompt_logprobs. Serve the model with vLLM, or use "
            "provider: local."
        )
        if positions := data.get("prompt_logprobs"):
            if tokens := _last_tokens(positions, request.messages[-1].content):
                return replace(reply, text="", reasoning="", finish="stop", tokens=tokens)
            failure = NoReply("the server's prompt_logprobs do not cover the text to be scored.")
        failure.usage = reply.usage
        raise failure

    def ask_for_less(self, message: str, top_logprobs: int) -> bool:
        if "reasoning is mandatory" not in message.lower():
            return super().ask_for_less(message, top_logprobs)
        self._must_reason = True
        self.learn("The server refuses to turn its reasoning off.")
        return True

    def doubts(self, request: Request, reply: Reply) -> list[str]:
        doubts = super().doubts(request, reply)
        if self.model.preset == "ollama" and reply.usage and fills_window(request, reply.usage):
            doubts.append("had a prompt that may have been cut: raise OLLAMA_CONTEXT_LENGTH")
        return doubts

    def fill(self, plan: Plan) -> None:
        reasons = self._fill_reasoning(plan)
        service = self.model.preset
        if reasons and service == "xai":
            plan.notes.append("xAI puts no cap on reasoning, so a request can pass its reserve.")
        if service == "fireworks" and plan.cap > _FIREWORKS_UNSTREAMED:
            plan.notes.append(f"Its output ends at 16,000 tokens, sent instead of {plan.cap:,}.")
            plan.cap = _FIREWORKS_UNSTREAMED
        at_moonshot = service == "moonshot" or "//api.moonshot." in (self.url() or "")
        if at_moonshot and _FIXED_TEMPERATURE.match(self.model.model):
            plan.own_temperature()
        elif at_moonshot:
            plan.fields |= plan.temperature(None if reasons else 1.0)
        else:
            plan.fields |= plan.temperature()
        plan.fields["max_tokens"] = plan.cap

    def _fill_reasoning(self, plan: Plan) -> bool:
        """Switch reasoning as asked, and return whether the model will reason."""
        model, preset = self.model, self._preset
        fixed = bool(ALWAYS_THINKS.search(model.model)) or (
            model.preset == "xai" and bool(re.match(r"grok-[4-9](?!.*non-reasoning)", model.model))
        )
        if plan.thinks:
            plan.allow_thinking()
            plan.fields |= {} if fixed else preset.think
            plan.fields |= self._effort(model.reasoning_effort)
            return True
        if self._must_reason or re.search("gpt-oss|grok-3-mini", model.model):
            plan.cannot_stop_thinking("low effort is sent")
            plan.fields |= self._effort("low")
            return True
        if fixed or (model.thinking and not preset.no_think):
            plan.allow_thinking()
            plan.notes.append("No switch for its reasoning is known, so it may reason unasked.")
            return True
        if model.thinking or not NEVER_THINKS.search(model.model):
            plan.fields |= preset.no_think
        return False

    def _effort(self, effort: str | None) -> Json:
        if effort is None:
            return {}
        if self.model.preset == "openrouter":
            return {"reasoning": {"effort": effort}}
        return {"reasoning_effort": effort}


def _last_tokens(positions: list[Json | None], text: str) -> tuple[Token, ...]:
    """The tokens that end a prompt and spell ``text``, spaces apart; none if they do not."""
    wanted, spelled, tokens = _SPACES.sub("", text), "", []
    for position in reversed(positions):
        entry: Json = next(iter((position or {}).values()), {})
        piece = entry.get("decoded_token")
        # A token that holds only a character's first bytes is given as empty.
        if len(spelled) >= len(wanted) and piece != "":
            break
        tokens.append(token(piece or "", entry.get("logprob"), ()))
        spelled = _SPACES.sub("", piece or "") + spelled
    sound = spelled == wanted and all(each.logprob > NO_LOGPROB for each in tokens)
    return tuple(reversed(tokens)) if sound else ()
