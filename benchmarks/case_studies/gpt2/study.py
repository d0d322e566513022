"""Times each step of generate.py, and compares the fastest with Transformers and the hardware."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from transformers import GPT2LMHeadModel

from benchmarks.case_studies.gpt2 import generate
from benchmarks.case_studies.recording import record, record_doctor
from jax_cookbook._results.formatting import markdown_table
from jax_cookbook._runner.environment import find_environment
from jax_cookbook._text import format_factor, format_value

FOLDER = Path(__file__).parent
COUNT, ROUNDS = 64, 5
COMPARED = ("tuned", "shortlisted", "speculative")
# The version that must reach the goals, at each batch size.
JUDGED = {1: "`speculative`", 8: "`shortlisted`"}
MIN_SPEEDUP, MIN_SHARE_OF_LIMIT = 1.8, 0.8


def timed(call: Callable[[], Any]) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    result = np.asarray(call())
    return time.perf_counter() - start, result


def timed_and_checked(call: Callable[[], Any], expected: np.ndarray) -> float:
    seconds, tokens = timed(call)
    if not np.array_equal(tokens, expected):
        sys.exit(f"error: {np.sum(tokens != expected)} tokens differ from those of Transformers")
    return seconds


def with_transformers(model: Any, prompt: np.ndarray) -> np.ndarray:
    ids = torch.from_numpy(prompt).long()
    with torch.inference_mode():
        tokens = model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=COUNT,
            do_sample=False,
            eos_token_id=None,
        )
    return tokens[:, -COUNT:].numpy()


def bandwidth_meter(size: int) -> Callable[[], float]:
    """Returns a function that finds the fastest rate at which any library reads `size` bytes."""
    matrix = np.ones((size // 4 // 1024, 1024), np.float32)
    in_jax, in_torch = jax.device_put(matrix), torch.from_numpy(matrix)
    readers = (
        partial(jax.jit(lambda m: m @ m[0]), in_jax),
        partial(jax.jit(lambda m: m.sum()), in_jax),
        lambda: in_torch @ in_torch[0],
        in_torch.sum,
        lambda: matrix @ matrix[0],
    )

    def meter() -> float:
        seconds = min(statistics.median(timed(read)[0] for _ in range(5)) for read in readers)
        time.sleep(0.3)  # OpenBLAS's threads keep spinning for a moment.
        return matrix.nbytes / seconds

    return meter


def time_steps(weights: generate.Weights, expected: np.ndarray) -> str:
    rows, prompt, first_of_draft = [], jax.device_put(generate.prompts(1)), 0.0
    for name, step in generate.STEPS.items():
        stored = generate.weights_for(step, weights, batch=1)
        call = partial(step, jax.block_until_ready(stored), prompt, COUNT)
        first, second = (timed_and_checked(call, expected) for _ in range(2))
        first_of_draft = first_of_draft or first
        times = (format_value(each, "s") for each in (first, second))
        rows.append((f"`{name}`", *times, format_factor(first_of_draft / first)))
        jax.clear_caches()
    return markdown_table(("Step", "First call", "Second call", "Speedup of the first call"), rows)


def with_range(values: list[float], unit: str = "", digits: int = 1) -> str:
    low, middle, high = (f"{f(values):.{digits}f}" for f in (min, statistics.median, max))
    return f"{middle}{unit} ({low}–{high})"


def bytes_per_step(weights: generate.Weights) -> int:
    """Returns the size of the arrays that a step reads whole."""
    looked_up = ("wpe.weight", "wte.weight") if "head.values" in weights else ("wpe.weight",)
    return sum(each.nbytes for name, each in weights.items() if name not in looked_up)


def rates_at(
    batch: int, weights: generate.Weights, model: Any, steps_at_limit: Callable[[], float]
) -> dict[str, list[float]]:
    """Returns the tokens per second of each version, and the limit, in each round."""
    prompt = generate.prompts(batch)
    calls = {"Transformers": partial(with_transformers, model, prompt)}
    for name in COMPARED:
        stored = generate.weights_for(generate.STEPS[name], weights, batch)
        calls[f"`{name}`"] = partial(generate.STEPS[name], stored, jax.device_put(prompt), COUNT)
    expected = calls["Transformers"]()
    for call in calls.values():
        timed_and_checked(call, expected)
    rates: dict[str, list[float]] = {name: [] for name in (*calls, "Limit")}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            rates[name].append(batch * COUNT / timed_and_checked(call, expected))
        rates["Limit"].append(batch * steps_at_limit())
    return rates


def compare(weights: generate.Weights, model: Any) -> tuple[str, list[str]]:
    """Returns the table of the comparison, and the goals that were missed."""
    size = bytes_per_step(weights)
    meter, rows, missed, bandwidths = bandwidth_meter(size), [], [], []
    for batch, judged in JUDGED.items():
        rates = rates_at(batch, weights, model, lambda: meter() / size)
        bandwidths += [rate / batch * size for rate in rates["Limit"]]
        speedups = {name: np.divide(each, rates["Transformers"]) for name, each in rates.items()}
        shares = {name: 100 * np.divide(each, rates["Limit"]) for name, each in rates.items()}
        rows += [
            (
                str(batch),
                name,
                with_range(rates[name]),
                "" if name == "Transformers" else with_range(speedups[name].tolist(), "x", 2),
                "" if name == "Limit" else with_range(shares[name].tolist(), "%", 0),
            )
            for name in rates
        ]
        if np.median(speedups[judged]) < MIN_SPEEDUP:
            missed.append(f"{MIN_SPEEDUP}x the speed of Transformers at batch size {batch}")
        if batch == 1 and np.median(shares[judged]) < 100 * MIN_SHARE_OF_LIMIT:
            missed.append(f"{MIN_SHARE_OF_LIMIT:.0%} of the limit at batch size 1")
    smaller = bytes_per_step(generate.weights_for(generate.shortlisted, weights, batch=1))
    headings = "Batch size", "Version", "Tokens per second", "Speedup", "Share of the limit"
    note = (
        f"The float32 weights take {format_value(size, 'B')}, and the memory delivered "
        f"{statistics.median(bandwidths) / 1e9:.1f} GB/s. `shortlisted` reads only "
        f"{format_value(smaller, 'B')} in a step, so its share of the bandwidth is "
        f"{smaller / size:.2f} times its share of the limit. Measured with Transformers "
        f"{version('transformers')} and PyTorch {version('torch')} on {find_environment()}."
    )
    return f"{markdown_table(headings, rows)}\n\n{note}", missed


def on_other_prompts(weights: generate.Weights) -> str:
    """Describes the gain from speculation on each prompt alone, since it depends on the text."""
    steps = generate.shortlisted, generate.speculative
    plain, guessing = (partial(s, generate.weights_for(s, weights, batch=1)) for s in steps)
    prompts, gains = jax.device_put(generate.prompts(8)[:, None]), []
    jax.block_until_ready([call(prompts[0], COUNT) for call in (plain, guessing)])
    for prompt in prompts:
        seconds, tokens = timed(partial(plain, prompt, COUNT))
        gains.append(seconds / timed_and_checked(partial(guessing, prompt, COUNT), tokens))
    return (
        f"On each of the {len(gains)} prompts alone, with one call each, the speedup of "
        f"`speculative` over `shortlisted` has a median and a range of {with_range(gains, 'x', 2)}."
    )


def main() -> None:
    weights, model = generate.load(), GPT2LMHeadModel.from_pretrained(generate.MODEL).eval()
    table, missed = compare(weights, model)
    verdict = f"**This run missed:** {'; '.join(missed)}." if missed else "This run met every goal."
    record(FOLDER, "comparison", f"{table}\n\n{verdict}")
    record(FOLDER, "prompts", on_other_prompts(weights))
    record(FOLDER, "steps", time_steps(weights, with_transformers(model, generate.prompts(1))))
    for step in generate.STEPS:
        record_doctor(FOLDER, "generate.py", step)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
