"""Checks a release build of `chat` on a published model, against transformers and through OpenAI's own client."""

import random
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from openai import OpenAI
from transformers import AutoModelForCausalLM, AutoTokenizer

PROGRAM = Path(__file__).parents[2] / "target/release/examples/chat"
TOPICS = ["tides", "bread", "the violin", "Rust", "glaciers", "chess", "crème brûlée", "bees", "maps", "sleep"]
ASKS = ["Explain {}.", "Write a poem about {}.", "List five facts on {}.", "I read a lot. " * 40 + "What of {}?"]
PROMPTS = [ask.format(topic) for ask in ASKS for topic in TOPICS]


def check_greedy_tokens(folder: str) -> None:
    prompt = "Write a long story about a lighthouse keeper."
    tokenizer, model = (
        AutoTokenizer.from_pretrained(folder),
        AutoModelForCausalLM.from_pretrained(folder, dtype="float32"),
    )
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
    )
    ids = model.generate(**inputs, max_new_tokens=100, do_sample=False)[0, inputs["input_ids"].shape[1] :]
    command = [str(PROGRAM), "--weights", folder, "--temperature=0", "--max-tokens=100"]
    ours = subprocess.run(command, input=prompt, capture_output=True, text=True, check=True).stdout
    assert len(ids) == 100 and ours == tokenizer.decode(ids) + "\n", ours
    print("100 greedy tokens are those of transformers")


@contextmanager
def server(folder: str) -> Iterator[tuple[OpenAI, int]]:
    """Gives a client of a new server, and that server's process number."""
    with subprocess.Popen([PROGRAM, "--weights", folder, "--serve", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield (
                OpenAI(base_url=process.stdout.readline().split()[-1] + "/v1", api_key="none", max_retries=0),
                process.pid,
            )
        finally:
            process.kill()


def reply(client: OpenAI, prompt: str, most_chunks: int | None = None) -> str:
    messages, pieces = [{"role": "user", "content": prompt}], []
    with client.chat.completions.create(
        model="chat", messages=messages, temperature=0, max_tokens=48, stream=True
    ) as chunks:
        for chunk in chunks:
            pieces.append(chunk.choices[0].delta.content or "")
            if len(pieces) == most_chunks:
                break
    return "".join(pieces)


def resident_megabytes(process: int) -> float:
    return int(Path(f"/proc/{process}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def check_many_clients(folder: str) -> None:
    with server(folder) as (client, _):
        alone = {prompt: reply(client, prompt) for prompt in PROMPTS}
    draws = random.Random(0)
    requests = [(draws.choice(PROMPTS), draws.choice([None, None, None, 1, 9])) for _ in range(200)]
    with server(folder) as (client, process), ThreadPoolExecutor(16) as clients:
        memory = []
        for (prompt, most_chunks), text in zip(
            requests, clients.map(lambda request: reply(client, *request), requests)
        ):
            assert alone[prompt].startswith(text) and (most_chunks or text == alone[prompt]), (prompt, text)
            memory.append(resident_megabytes(process))
    print(f"200 replies are those that each gets alone; memory went from {memory[49]:.0f} to {memory[-1]:.0f} MB")
    assert memory[-1] < 1.03 * memory[49]


if __name__ == "__main__":
    check_greedy_tokens(sys.argv[1])
    check_many_clients(sys.argv[1])
