"""Each service's prompt cache, by its documentation. A token is four characters.

A prompt is cached only once it has been answered, so requests that are sent together all miss.
"""

import re
import time
from collections import Counter

from tests.support.wire import CACHE_WRITERS

_BLOCK = 128 * 4


def _least(call):
    if call.provider == "google":
        return 2048 if "2.5" in call.model else 4096
    if re.search(r"haiku-4-5|opus-4-[56]", call.model):
        return 4096
    return 512 if re.search(r"claude-(opus-5|\w+-5-5|fable)", call.model) else 1024


def _is_marked(call):
    return call.provider == "anthropic" or (
        call.provider == "openai" and CACHE_WRITERS.match(call.model)
    )


class PromptCache:
    def __init__(self):
        self.life = 300
        """Seconds for which an unused prefix is kept."""
        self._answered = Counter()
        self._used = {}

    def bill(self, call):
        """Count what the call reads from the cache, and what it pays to write."""
        prefixes, now = self._prefixes(call), time.monotonic()
        needed = 2 if call.model.startswith("deepseek-v") else 1
        for size, key in prefixes:
            if self._answered[key] >= needed and now - self._used[key] < self.life:
                call.cached, self._used[key] = size // 4, now
        if prefixes and _is_marked(call):
            call.cache_write = prefixes[-1][0] // 4 - call.cached

    def keep(self, call):
        for _, key in self._prefixes(call):
            self._answered[key] += 1
            self._used[key] = time.monotonic()

    def _prefixes(self, call):
        text = "".join(text for _, text in call.messages)
        sizes = call.marks if _is_marked(call) else range(0, len(text), _BLOCK)
        explicit = call.body.get("prompt_cache_options") == {"mode": "explicit"}
        if call.provider == "openai" and _is_marked(call) and not explicit:
            sizes = (*sizes, 4 * call.prompt_tokens)
        scope = call.model, call.body.get("prompt_cache_key"), str(call.body.get("thinking"))
        return [(size, hash((scope, text[:size]))) for size in sizes if size >= 4 * _least(call)]
