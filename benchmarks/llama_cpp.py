"""The local provider against llama.cpp's server, on the same weights, prompts and threads.

    python benchmarks/llama_cpp.py PATH_OF_LLAMA_SERVER [--types f32 q8_0] [--threads 2]

The model, which must be of Llama's design with SmolLM2's tokenizer, is converted here. Loading is
timed on neither side. Exits 1 if the two sides' probabilities disagree in float32.
"""

import argparse
import asyncio
import json
import math
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import gguf
import psutil
from local import NEW_TOKENS, NEWS, OPENING, SMALL, ask, compare, timed, verdict_prompts
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Settings
from pytest_selfrec.providers.local import LocalProvider

TOLERANCE = 0.01
SLOTS = 16
TOKENS_A_SLOT = 2048


def convert(source, tokenizer, path, kind):
    """Write the weights as a GGUF file whose matrices are of one type."""
    model = AutoModelForCausalLM.from_pretrained(source, dtype="float32")
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    add_tokenizer(writer, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring pairs, where transformers rotates the two halves.
            halves = values.reshape(-1, 2, config.head_dim // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        stored = gguf.GGMLQuantizationType[kind.upper() if values.ndim > 1 else "F32"]
        name = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(name, gguf.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_tokenizer(writer, tokenizer):
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    special, kinds = tokenizer.get_added_vocab(), gguf.TokenType
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if each in special else kinds.NORMAL for each in tokens])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)


@asynccontextmanager
async def serving(program, path, threads, slots):
    """Yields a function that posts to a new server's ``/completion``."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = {"-m": path, "--port": port, "-t": threads, "-np": slots, "-c": slots * TOKENS_A_SLOT}
    command = [program, "--host", "127.0.0.1", *(str(x) for pair in flags.items() for x in pair)]
    with open(path.with_suffix(".log"), "w") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        limits = aiohttp.ClientTimeout(total=None)
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", timeout=limits) as session:

            async def complete(prompt, **fields):
                body = {"prompt": prompt, "temperature": 0, **fields}
                async with session.post("/completion", json=body, raise_for_status=True) as reply:
                    return await reply.json()

            while server.poll() is None:
                try:
                    await complete("Warm up.", n_predict=1)
                    break
                except aiohttp.ClientError:
                    await asyncio.sleep(0.2)
            else:
                sys.exit(path.with_suffix(".log").read_text()[-2000:])
            yield complete
    finally:
        server.kill()
        server.wait()


def first_share(logprobs):
    """The probability of the label 1, among the two."""
    one, two = (math.exp(logprobs[label]) for label in "12")
    return one / (one + two)


async def their_scores(complete, prompts):
    """One at a time in one slot, which lets the server reuse most of the prompt before."""
    with timed() as spent:
        replies = [await complete(prompt, n_predict=1, n_probs=20) for prompt in prompts]
    tops = (reply["completion_probabilities"][0]["top_logprobs"] for reply in replies)
    return spent, [first_share({each["token"]: each["logprob"] for each in top}) for top in tops]


async def their_texts(complete, prompts):
    with timed() as spent:
        replies = await asyncio.gather(*(complete(each, n_predict=NEW_TOKENS) for each in prompts))
    return spent, [(reply["content"], reply["tokens_predicted"]) for reply in replies]


async def ours(model, verdicts, requests):
    """The time and the results of scoring, and those of generation."""
    provider = LocalProvider(
        Model(name="m", provider="local", model=model, device="cpu", dtype="float32")
    )
    try:
        await ask(provider, ["Warm up."], options=("1", "2"))
        with timed() as scoring:
            scored = await ask(provider, verdicts, options=("1", "2"), opening=OPENING)
        with timed() as writing:
            written = await ask(provider, requests, settings=Settings(max_tokens=NEW_TOKENS))
    finally:
        await provider.close()
    return scoring, [first_share(dict(reply.tokens[0].top)) for reply in scored], writing, written


async def main(args):
    os.environ["OMP_NUM_THREADS"] = str(args.threads)  # For the local provider's process.
    logging.disable_progress_bar()
    items = [json.loads(line)["input"] for line in NEWS.read_text("utf-8").splitlines()]
    verdicts = list(verdict_prompts(items, args.articles))
    requests = [f"Summarise this in one sentence.\n\n{item}" for item in items[: args.texts]]
    scoring, shares, writing, written = await ours(args.model, verdicts, requests)
    tokenizer, agree = AutoTokenizer.from_pretrained(args.model), True

    def encoded(prompts, opening=""):
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        texts = tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
        return tokenizer([text + opening for text in texts], add_special_tokens=False).input_ids

    count = sum(reply.usage.output for reply in written)
    print(f"{len(verdicts)} verdicts; {len(requests)} texts of {count} tokens in all")
    for kind in args.types:
        print(f"llama.cpp in {kind}, on {args.threads} threads:")
        with tempfile.TemporaryDirectory() as folder:
            convert(args.model, tokenizer, path := Path(folder, "model.gguf"), kind)
            async with serving(args.server, path, args.threads, 1) as complete:
                spent, theirs = await their_scores(complete, encoded(verdicts, OPENING))
            compare("scoring", spent, scoring)
            gap = max(abs(one - other) for one, other in zip(shares, theirs, strict=True))
            print(f"  largest difference in probability: {gap:.1e}")
            agree &= gap <= TOLERANCE or kind != "f32"
            async with serving(args.server, path, args.threads, SLOTS) as complete:
                spent, texts = await their_texts(complete, encoded(requests))
        compare("generation", spent, writing)
        same = sum(one.text == text for one, (text, _) in zip(written, texts, strict=True))
        print(f"  equal texts: {same} of {len(texts)}; {sum(n for _, n in texts)} tokens")
    return agree


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("server", help="the program llama-server")
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--types", nargs="+", default=["f32", "q8_0"], help="also f16")
    parser.add_argument("--threads", type=int, default=psutil.cpu_count(logical=False))
    parser.add_argument("--articles", type=int, default=4, help="to score, 12 verdicts each")
    parser.add_argument("--texts", type=int, default=16, help="to generate")
    sys.exit(not asyncio.run(main(parser.parse_args())))
