"""The CPU time of a request with and without its SDK, beside that of a bare aiohttp client.

python benchmarks/requests_cpu.py
"""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

import aiohttp

from pytest_selfrec.providers import transport

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.hosted import HOSTED, provider_of, request_to
from tests.support.server import Server

CONNECTIONS, ROUNDS = 64, 10
ARTICLE = "The council said that the market would open after the plans were agreed. " * 40


async def milliseconds(send):
    """This thread's CPU time a request. The server has a thread of its own."""

    async def connection(number):
        for turn in range(ROUNDS):
            await send(f"{number} {turn} {ARTICLE}")

    await asyncio.gather(*(send(str(number)) for number in range(CONNECTIONS)))
    began = time.thread_time()
    await asyncio.gather(*map(connection, range(CONNECTIONS)))
    return (time.thread_time() - began) * 1000 / (CONNECTIONS * ROUNDS)


async def through(name, server, reuse_seconds):
    provider = provider_of(name, base_urls=(server.url(name),), api_key_env="BENCHMARK_KEY")
    transport._REUSE_SECONDS = reuse_seconds
    try:
        return await milliseconds(
            lambda text: provider.complete(request_to(provider, ("user", text), options=("1", "2")))
        )
    finally:
        await provider.close()


async def main():
    os.environ["BENCHMARK_KEY"] = "not-a-key"
    with Server() as server:
        async with aiohttp.ClientSession() as session:

            async def bare(text):
                body = {"model": "m", "messages": [{"role": "user", "content": text}]}
                async with session.post(f"{server.url()}/chat/completions", json=body) as response:
                    return json.loads(await response.read())

            print(f"{'aiohttp alone':<20}{await milliseconds(bare):5.2f} ms")
        for name in HOSTED:
            sdk, ours = await through(name, server, 0), await through(name, server, 30)
            print(f"{name:<20}{ours:5.2f} ms; {sdk:.2f} by the SDK, {sdk / ours:.1f} times as much")


if __name__ == "__main__":
    asyncio.run(main())
