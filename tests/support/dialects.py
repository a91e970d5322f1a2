"""How each provider reads a request, what it refuses, and how it words replies and errors."""

import re

from tests.support.wire import CACHE_WRITERS, Call, joined_blocks, require

_MESSAGES = {
    429: "Rate limit reached. Try again shortly.",
    "bad_request": "The request is malformed.",
}


def _masked(key):
    return f"{key[:8]}{'*' * 12}{key[-4:]}"


class Compatible:
    """A server such as vLLM, which takes unknown fields and needs no key."""

    name = "openai-compatible"
    root = "/v1"
    paths = ("/v1/chat/completions",)
    needs_key = False

    def key(self, headers):
        return headers.get("Authorization", "").removeprefix("Bearer").strip()

    def read(self, body, model=None, headers=None):
        turns = [
            ("system" if m["role"] == "developer" else m["role"], m["content"])
            for m in body.get("messages") or body.get("input", ())
        ]
        marked = self.name == "openai" and CACHE_WRITERS.match(body["model"])
        mark, kind = (
            marked and "prompt_cache_breakpoint",
            "input_text" if "input" in body else "text",
        )
        require(all(isinstance(c, str) for r, c in turns if r == "assistant"), "No mark here.")
        messages, marks = joined_blocks(turns, mark, kind)
        require(messages, "messages must not be empty")
        self.check(body, messages)
        cap = next((value for name, value in body.items() if name.startswith("max_")), None)
        wanted = bool(body.get("logprobs"))
        return Call(self.name, body["model"], messages, body, cap=cap, logprobs=wanted, marks=marks)

    def check(self, body, messages):
        require(body.get("logprobs") or "top_logprobs" not in body, "top_logprobs needs logprobs")
        require(body.get("top_logprobs", 0) <= 20, "top_logprobs must be at most 20")
        if re.match(r"kimi-k(2\.[5-9]|3)", body["model"]):
            only = 0.6 if body.get("thinking") == {"type": "disabled"} else 1
            sent = body.get("temperature", only)
            require(sent == only, f"invalid temperature: only {only} is allowed for this model")
        if re.match(r"google/gemini-[\d.]+-pro|openai/(gpt-5$|o\d)", body["model"]):
            enabled = body.get("reasoning", {}).get("enabled", True)
            require(enabled, "Reasoning is mandatory for this endpoint and cannot be disabled.")

    def write(self, call, answer):
        message = {"role": "assistant", "content": answer.text}
        if answer.reasoning and self.name != "openai":
            message["reasoning"] = answer.reasoning
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "content_filter" if answer.finish == "refusal" else answer.finish,
            "logprobs": self.logprobs(answer.positions()) if call.logprobs else None,
        }
        body = {"id": "c1", "object": "chat.completion", "created": 1, "choices": [choice]}
        if usage := answer.usage:
            body["usage"] = {
                "prompt_tokens": usage.input,
                "completion_tokens": usage.output,
                "total_tokens": usage.input + usage.output,
                "prompt_tokens_details": {
                    "cached_tokens": usage.cached,
                    "cache_write_tokens": usage.cache_write,
                },
                "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
            }
            if call.model.startswith("deepseek-v"):
                del body["usage"]["prompt_tokens_details"]
                body["usage"]["prompt_cache_hit_tokens"] = usage.cached
        return {**body, "model": answer.served or call.model}

    def logprobs(self, positions):
        return {
            "content": [
                {
                    "token": token,
                    "logprob": logprob,
                    "top_logprobs": [{"token": t, "logprob": p} for t, p in top],
                }
                for token, logprob, top in positions
            ]
        }

    def error(self, kind, key="", message=None):
        """The status and body of an error."""
        status, type_, code, text = {
            "bad_key": (401, None, "invalid_api_key", f"Wrong API key: {_masked(key)} ({key})."),
            "unknown_model": (404, None, "model_not_found", "That model does not exist."),
            "no_credit": (429, "insufficient_quota", "credit_balance_exhausted", "No balance."),
            "too_long": (400, None, "context_length_exceeded", "The maximum context length is 8."),
            "bad_request": (400, None, None, None),
            "error_200": (200, "server_error", 502, "The upstream provider failed."),
            429: (429, "requests", "rate_limit_exceeded", None),
        }.get(kind, (kind, "server_error", None, None))
        text = message or text or _MESSAGES.get(kind, "Something went wrong.")
        type_ = type_ or "invalid_request_error"
        return status, {"error": {"message": text, "type": type_, "code": code, "param": None}}


class OpenAI(Compatible):
    name = "openai"
    paths = ("/v1/chat/completions", "/v1/responses")
    needs_key = True

    def check(self, body, messages):
        super().check(body, messages)
        known = {"model", "temperature", "top_p", "top_logprobs", "service_tier", "store"}
        if CACHE_WRITERS.match(body["model"]):
            known |= {"prompt_cache_options", "prompt_cache_key"}
        if "input" in body:
            known |= {"input", "max_output_tokens", "reasoning"}
        else:
            known |= {"messages", "logprobs", "seed", "n", "reasoning_effort"}
            known |= {"max_tokens", "max_completion_tokens"}
            require("-pro" not in body["model"], "This model is only supported in v1/responses.")
        require(body.keys() <= known, f"Unrecognized request argument: {body.keys() - known}")
        effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
        if not re.match(r"o\d|gpt-[5-9]", body["model"]):
            require(effort is None, "Unsupported parameter: 'reasoning_effort'")
            return
        require("max_tokens" not in body, "Unsupported parameter: 'max_tokens'")
        require(effort != "minimal" or re.match(r"gpt-5($|-)", body["model"]), "Not 'minimal'.")
        if re.match(r"o\d|gpt-5($|-)|gpt-6-astra|gpt-6\.1-sol", body["model"]):
            require(effort != "none", "Unsupported value: 'reasoning_effort' cannot be 'none'")
        if effort != "none":
            for name in ("temperature", "top_p", "logprobs"):
                require(name not in body, f"Unsupported parameter: '{name}'")

    def write(self, call, answer):
        if "input" not in call.body:
            return super().write(call, answer)
        traced = answer.reasoning and "summary" in call.body["reasoning"]
        summary = [{"type": "summary_text", "text": answer.reasoning}] if traced else []
        part = {"type": "output_text", "text": answer.text}
        if answer.finish == "refusal":
            part = {"type": "refusal", "refusal": answer.text}
        cut = answer.finish == "length"
        body = {
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": [
                {"type": "reasoning", "summary": summary},
                {"type": "message", "content": [part]},
            ],
        }
        if usage := answer.usage:
            body["usage"] = {
                "input_tokens": usage.input,
                "output_tokens": usage.output,
                "input_tokens_details": {
                    "cached_tokens": usage.cached,
                    "cache_write_tokens": usage.cache_write,
                },
                "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            }
        return {**body, "error": None, "model": answer.served or call.model}


class Together(Compatible):
    name = "together"
    root = ""
    needs_key = True

    def check(self, body, messages):
        require("top_logprobs" not in body, "Input validation error: top_logprobs")
        count = body.get("logprobs", 0)
        require(type(count) is int and 0 <= count <= 20, "logprobs must be an integer to 20")

    def write(self, call, answer):
        body = super().write(call, answer)
        if answer.finish in ("stop", "refusal"):
            body["choices"][0]["finish_reason"] = "eos"
        return body

    def logprobs(self, positions):
        return {
            "tokens": [token for token, _, _ in positions],
            "token_logprobs": [logprob for _, logprob, _ in positions],
            "top_logprobs": [dict(top) for _, _, top in positions],
        }

    def error(self, kind, key="", message=None):
        if kind == "unknown_model":
            text = "Unable to access this model, which is not serverless."
            return 400, {"error": {"message": text, "code": "model_not_available"}}
        if kind == "no_credit":
            return 402, {"error": {"message": "Credit limit exceeded.", "type": "credit_limit"}}
        if kind == "too_long":
            text = "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193."
            return 422, {"error": {"message": text, "type": "invalid_request_error"}}
        return super().error(kind, key, message)


class Anthropic:
    name = "anthropic"
    root = ""
    paths = ("/v1/messages",)
    needs_key = True

    def key(self, headers):
        return headers.get("x-api-key") or Compatible().key(headers)

    def read(self, body, model=None, headers=None):
        known = {"model", "messages", "system", "max_tokens", "thinking"}
        known |= {"output_config", "metadata", "service_tier"}
        if headers is None or headers["anthropic-version"] < "2026-10-21":
            known |= {"temperature", "top_p", "top_k"}
        require(body.keys() <= known, f"{body.keys() - known}: Extra inputs are not permitted")
        require("max_tokens" in body, "max_tokens: Field required")
        messages = [(m["role"], m["content"]) for m in body["messages"]]
        require(messages, "messages: at least one message is required")
        require(all(role != "system" for role, _ in messages), 'Unexpected role "system"')
        self.check_thinking(body)
        if "system" in body:
            messages.insert(0, ("system", body["system"]))
        messages, marks = joined_blocks(messages, "cache_control")
        require(all(text.strip() for _, text in messages), "messages: must have non-empty content")
        return Call(self.name, body["model"], messages, body, cap=body["max_tokens"], marks=marks)

    def check_thinking(self, body):
        kind = body.get("thinking", {}).get("type")
        always = re.search(r"fable|mythos|(opus|sonnet)-5-[5-9]", body["model"])
        require(kind != "between_tools" or "sonnet-5-5" in body["model"], "not supported")
        recent = always or re.search(r"-(opus|sonnet|haiku)-(4-[7-9]|[5-9])(-|$)", body["model"])
        if recent or kind in ("enabled", "adaptive"):
            require("temperature" not in body, "`temperature` is not supported here")
        require(0 <= body.get("temperature", 0) <= 1, "temperature: range: 0..1")
        require(not (always and kind == "disabled"), "thinking.type.disabled is not supported")
        require(recent or "4-6" in body["model"] or kind != "adaptive", "adaptive: not supported")
        if kind == "enabled":
            require(not recent, "thinking.type.enabled is not supported for this model")
            budget = body["thinking"]["budget_tokens"]
            require(1024 <= budget < body["max_tokens"], "budget_tokens: out of range")

    def write(self, call, answer):
        blocks = [{"type": "text", "text": answer.text}] if answer.text else []
        if answer.reasoning:
            thinking = call.body.get("thinking", {})
            shown = thinking.get("type") == "enabled" or thinking.get("display") == "summarized"
            trace = answer.reasoning if shown else ""
            blocks.insert(0, {"type": "thinking", "thinking": trace, "signature": "s"})
        stop = {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}
        stop = stop.get(answer.finish, answer.finish)
        body = {"id": "m1", "type": "message", "role": "assistant", "content": blocks}
        if usage := answer.usage:
            body["usage"] = {
                "input_tokens": usage.input - usage.cached - usage.cache_write,
                "output_tokens": usage.output,
                "cache_read_input_tokens": usage.cached,
                "cache_creation_input_tokens": usage.cache_write,
                "output_tokens_details": {"thinking_tokens": usage.reasoning},
            }
        return {**body, "model": answer.served or call.model, "stop_reason": stop}

    def error(self, kind, key="", message=None):
        status, type_, text = {
            "bad_key": (401, "authentication_error", f"invalid x-api-key {key} ({_masked(key)})"),
            "unknown_model": (404, "not_found_error", "model: not known"),
            "no_credit": (400, "invalid_request_error", "Your credit balance is too low."),
            "too_long": (400, "invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"),
            "bad_request": (400, "invalid_request_error", None),
            "error_200": (200, "overloaded_error", "Overloaded"),
            429: (429, "rate_limit_error", None),
            529: (529, "overloaded_error", "Overloaded"),
        }.get(kind, (kind, "api_error", None))
        text = message or text or _MESSAGES.get(kind, "Something went wrong.")
        return status, {"type": "error", "error": {"type": type_, "message": text}}


class Google:
    name = "google"
    root = ""
    paths = ("/v1beta/models/{model}:generateContent",)
    needs_key = True

    def key(self, headers):
        return headers.get("x-goog-api-key", "")

    def read(self, body, model=None, headers=None):
        def text(content):
            require(content["parts"] and all(p.get("text") for p in content["parts"]), "empty text")
            return "".join(part["text"] for part in content["parts"])

        roles = {"user": "user", "model": "assistant"}
        require(body.get("contents"), "contents is not specified")
        require(all(c["role"] in roles for c in body["contents"]), "Use a valid role: user, model.")
        messages = [(roles[content["role"]], text(content)) for content in body["contents"]]
        if "systemInstruction" in body:
            require("gemma-3" not in model, "Developer instruction is not enabled")
            messages.insert(0, ("system", text(body["systemInstruction"])))
        config = body.get("generationConfig", {})
        if re.search(r"gemini-(3\.5-flash-lite|3\.[6-9]|4)", model):
            # The service ignores it. Refusing is the only way for a test to notice.
            require("temperature" not in config, "temperature has no effect on this model")
        self.check_thinking(model, config.get("thinkingConfig", {}))
        wanted = bool(config.get("responseLogprobs"))
        cap = config.get("maxOutputTokens")
        return Call(self.name, model, messages, body, cap=cap, logprobs=wanted)

    def check_thinking(self, model, thinking):
        fields = {name.replace("_", "").lower(): value for name, value in thinking.items()}
        budget, level = fields.get("thinkingbudget"), fields.get("thinkinglevel")
        require(budget is None or level is None, "Set only one of thinking budget and level.")
        require("gemini-2.5" not in model or level is None, "Thinking level is not supported.")
        require(level != "MINIMAL" or not re.search(r"-pro|3\.[78]", model), "MINIMAL: no.")
        require("-pro" not in model or budget != 0, "Budget 0 is invalid for this model.")
        require(not (fields and re.search(r"gemma-3|gemini-2\.0", model)), "No thinking here.")

    def write(self, call, answer):
        parts = [{"text": answer.text}] if answer.text else []
        if answer.reasoning and "includethoughts" in str(call.body).replace("_", "").lower():
            parts.insert(0, {"text": answer.reasoning, "thought": True})
        finish = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
        candidate = {"finishReason": finish.get(answer.finish, answer.finish)}
        if parts:
            candidate["content"] = {"role": "model", "parts": parts}
        if call.logprobs:
            positions = answer.positions()
            candidate["logprobsResult"] = {
                "chosenCandidates": [self.token(text, logprob) for text, logprob, _ in positions],
                "topCandidates": [
                    {"candidates": [self.token(*pair) for pair in top]} for _, _, top in positions
                ],
            }
        body = {"candidates": [candidate], "modelVersion": answer.served or call.model}
        if usage := answer.usage:
            counts = {
                "promptTokenCount": usage.input,
                "candidatesTokenCount": usage.output - usage.reasoning,
                "thoughtsTokenCount": usage.reasoning,
                "cachedContentTokenCount": usage.cached,
                "totalTokenCount": usage.input + usage.output,
            }
            body["usageMetadata"] = {name: count for name, count in counts.items() if count}
        return body

    def token(self, text, logprob):
        # Protocol buffers leave a zero out.
        return {"token": text, "logProbability": logprob} if logprob else {"token": text}

    def error(self, kind, key="", message=None):
        long = "The input token count (9) exceeds the maximum number of tokens allowed (8)."
        status, name, text = {
            "bad_key": (400, "INVALID_ARGUMENT", f"API key not valid: {key} ({_masked(key)})."),
            "unknown_model": (404, "NOT_FOUND", "The model is not found for this API version."),
            "no_credit": (429, "RESOURCE_EXHAUSTED", "Quota exceeded for requests, limit: 0"),
            "too_long": (400, "INVALID_ARGUMENT", long),
            "bad_request": (400, "INVALID_ARGUMENT", None),
            "error_200": (200, "INTERNAL", None),
            429: (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota, limit: 15"),
        }.get(kind, (kind, "UNAVAILABLE", None))
        text = message or text or _MESSAGES.get(kind, "Something went wrong.")
        code = 500 if status == 200 else status
        return status, {"error": {"code": code, "message": text, "status": name}}


DIALECTS = {d.name: d for d in (Compatible(), OpenAI(), Together(), Anthropic(), Google())}
