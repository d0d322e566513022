"""Generates text with GPT-2, in seven ways from slow to fast. Run it with a step's name."""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

MODEL, LAYERS, HEADS = "openai-community/gpt2", 12, 12
PROMPT_LENGTH = 64
TEXT = (
    "The harbour town had one bakery, two ferries and a lighthouse that nobody had climbed in "
    "years. Every morning the baker carried the first loaves down to the quay, where the crews "
    "were already arguing about the weather. In the autumn a surveyor arrived with a trunk full "
    "of instruments, and asked for a room with a view of the water. She said that she had come to "
    "measure the tides, but the children noticed that she spent most of her evenings walking "
    "around the foot of the old tower, counting her steps and writing the numbers in a small book."
)
Weights = dict[str, jax.Array]


# --8<-- [start:model]
def load() -> Weights:
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    # The file also holds a causal mask for each layer, under the name "attn.bias".
    return {name: jnp.asarray(x) for name, x in stored.items() if not name.endswith(".attn.bias")}


def norm(w: Weights, name: str, x: jax.Array) -> jax.Array:
    standardized = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
    return standardized * w[f"{name}.weight"] + w[f"{name}.bias"]


def dense(w: Weights, name: str, x: jax.Array) -> jax.Array:
    return x @ w[f"{name}.weight"] + w[f"{name}.bias"]


def attend(q: jax.Array, k: jax.Array, v: jax.Array, is_visible: jax.Array) -> jax.Array:
    return jax.nn.softmax(q @ k.mT / q.shape[-1] ** 0.5, where=is_visible) @ v


def features(
    w: Weights,
    tokens: Any,
    cache: Any = None,
    start: Any = 0,
    dense: Any = dense,
    attend: Any = attend,
) -> tuple[jax.Array, list]:
    """Runs the tokens at the positions from `start` on. Also returns the keys and values."""
    (batch, length), new_cache = tokens.shape, []
    if (slots := length if cache is None else cache[0][0].shape[1]) > len(w["wpe.weight"]):
        raise ValueError(f"GPT-2 has too few positions for {slots} tokens")
    positions = start + jnp.arange(length)
    x = w["wte.weight"][tokens] + w["wpe.weight"][positions]
    for i in range(LAYERS):
        qkv = dense(w, f"h.{i}.attn.c_attn", norm(w, f"h.{i}.ln_1", x))
        qkv = qkv.reshape(batch, length, 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
        q, k, v = qkv.reshape(3, batch * HEADS, length, -1)
        if cache is not None:
            k = jax.lax.dynamic_update_slice_in_dim(cache[i][0], k, start, axis=1)
            v = jax.lax.dynamic_update_slice_in_dim(cache[i][1], v, start, axis=1)
        new_cache.append((k, v))
        heads = attend(q, k, v, jnp.arange(k.shape[1]) <= positions[:, None])
        heads = heads.reshape(batch, HEADS, length, -1).swapaxes(1, 2).reshape(x.shape)
        x += dense(w, f"h.{i}.attn.c_proj", heads)
        hidden = jax.nn.gelu(dense(w, f"h.{i}.mlp.c_fc", norm(w, f"h.{i}.ln_2", x)))
        x += dense(w, f"h.{i}.mlp.c_proj", hidden)
    return norm(w, "ln_f", x), new_cache


# --8<-- [end:model]


# --8<-- [start:draft]
@jax.jit
def logits(w: Weights, tokens: jax.Array) -> jax.Array:
    return features(w, tokens)[0] @ w["wte.weight"].T


def draft(w: Weights, prompt: jax.Array, count: int) -> jax.Array:
    tokens = prompt
    for _ in range(count):
        tokens = jnp.concatenate([tokens, logits(w, tokens)[:, -1:].argmax(-1)], axis=1)
    return tokens[:, -count:]


# --8<-- [end:draft]


# --8<-- [start:fixed_length]
@jax.jit(static_argnames="count")
def fixed_length(w: Weights, prompt: jax.Array, count: int) -> jax.Array:
    def add_token(position: jax.Array, tokens: jax.Array) -> jax.Array:
        last = features(w, tokens)[0][:, position - 1]
        return tokens.at[:, position].set((last @ w["wte.weight"].T).argmax(-1))

    tokens = jnp.pad(prompt, ((0, 0), (0, count)))
    return jax.lax.fori_loop(prompt.shape[1], tokens.shape[1], add_token, tokens)[:, -count:]


# --8<-- [end:fixed_length]


# --8<-- [start:cached]
def decode(w: Weights, prompt: jax.Array, count: int, choose: Any, **layers: Any) -> jax.Array:
    def add_token(state: tuple, position: jax.Array) -> tuple[tuple, jax.Array]:
        x, cache = features(w, state[0][:, None], state[1], position, **layers)
        token = choose(x[:, 0])
        return (token, cache), token

    x, cache = features(w, prompt, **layers)
    cache = jax.tree.map(lambda each: jnp.pad(each, ((0, 0), (0, count), (0, 0))), cache)
    first = choose(x[:, -1])
    _, others = jax.lax.scan(add_token, (first, cache), prompt.shape[1] + jnp.arange(count - 1))
    return jnp.concatenate([first[None], others]).T


@jax.jit(static_argnames="count")
def cached(w: Weights, prompt: jax.Array, count: int) -> jax.Array:
    return decode(w, prompt, count, lambda x: (x @ w["wte.weight"].T).argmax(-1))


# --8<-- [end:cached]


# --8<-- [start:swapped_head]
@jax.jit(static_argnames="count")
def swapped_head(w: Weights, prompt: jax.Array, count: int) -> jax.Array:
    return decode(w, prompt, count, lambda x: (w["wte.weight"] @ x.T).argmax(0))


# --8<-- [end:swapped_head]


# --8<-- [start:tuned]
def arranged(w: Weights, batch: int) -> Weights:
    """Stores the layers' matrices in the form that is fastest at this batch size. Call it once."""

    def arrange(matrix: jax.Array) -> jax.Array:
        return matrix.reshape(-1, 96, matrix.shape[1]) if batch == 1 else matrix.T

    return {name: arrange(x) if name[:2] == "h." and x.ndim == 2 else x for name, x in w.items()}


def arranged_dense(w: Weights, name: str, x: jax.Array) -> jax.Array:
    matrix, rows = w[f"{name}.weight"], x.reshape(-1, x.shape[-1])
    if matrix.ndim == 2 and len(rows) <= 16:
        # Without the barrier, XLA removes the transposes and puts the matrix back on the right.
        product = jax.lax.optimization_barrier(matrix @ rows.T).T
    elif matrix.ndim == 2:  # Whole prompts.
        product = rows @ matrix.T
    elif len(rows) == 1:
        product = (rows.reshape(len(matrix), 1, -1) @ matrix).sum(axis=0)
    else:  # One prompt.
        product = rows @ matrix.reshape(rows.shape[1], -1)
    return product.reshape(*x.shape[:-1], -1) + w[f"{name}.bias"]


def attend_by_sums(q: jax.Array, k: jax.Array, v: jax.Array, is_visible: jax.Array) -> jax.Array:
    if q.shape[1] > 1:  # Several positions, for which the matmuls are faster.
        return attend(q, k, v, is_visible)
    shares = jax.nn.softmax((q * k).sum(-1) / q.shape[-1] ** 0.5, where=is_visible)
    return (shares[..., None] * v).sum(1, keepdims=True)


TUNED: dict[str, Any] = {"dense": arranged_dense, "attend": attend_by_sums}


@jax.jit(static_argnames="count")
def tuned(w: Weights, prompt: jax.Array, count: int) -> jax.Array:
    return decode(w, prompt, count, lambda x: (w["wte.weight"] @ x.T).argmax(0), **TUNED)


# --8<-- [end:tuned]


# --8<-- [start:shortlisted]
def quantize(x: jax.Array, axis: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns int8 values, a scale for each vector along the axis, and the rounding errors."""
    scale = jnp.maximum(jnp.abs(x).max(axis, keepdims=True), 1e-30) / 127
    rounded = jnp.round(x / scale)
    return rounded.astype(jnp.int8), scale.squeeze(axis), x - rounded * scale


@jax.jit
def int8_table(table: jax.Array) -> Weights:
    """Makes the int8 copy of the output layer. Call it once."""
    # Subtracting the mean row shifts every logit equally, so it cannot change the choice.
    mean, spread = table.mean(0), table.std(0)
    values, scale, error = quantize((table - mean) / spread, axis=1)
    return {
        "head.mean": mean,
        "head.spread": spread,
        "head.values": values,
        "head.scale": scale,
        "head.norm": jnp.linalg.norm(values * scale[:, None], axis=1),
        "head.error": jnp.linalg.norm(error, axis=1),
    }


def int8_product(w: Weights, name: str, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Multiplies the rows of x by an int8 matrix. Also returns each row's rounding error."""
    # Transposed now, because XLA uses no int8 kernel if an int8 operand is transposed.
    coarse, coarse_scale, rest = quantize(x.T, axis=0)
    fine, fine_scale, error = quantize(rest, axis=0)
    both = jnp.concatenate([coarse, fine], axis=1)
    products = jnp.matmul(w[f"{name}.values"], both, preferred_element_type=jnp.int32)
    estimate = products[:, : len(x)] * coarse_scale + products[:, len(x) :] * fine_scale
    return estimate.T * w[f"{name}.scale"], jnp.linalg.norm(error, axis=0)


def upper_bounds(w: Weights, x: jax.Array) -> jax.Array:
    """Returns a bound for each token, which its shifted logit cannot exceed."""
    x = x * w["head.spread"]
    estimate, error = int8_product(w, "head", x)
    # By the Cauchy-Schwarz inequality, the rounding of the table and of x adds at most this.
    margin = jnp.outer(jnp.linalg.norm(x, axis=1), w["head.error"])
    return estimate + margin + jnp.outer(error, w["head.norm"])


def best_token(w: Weights, x: jax.Array, candidates: int = 32) -> jax.Array:
    bounds, tokens = jax.lax.top_k(upper_bounds(w, x), candidates)
    exact = ((w["wte.weight"][tokens] - w["head.mean"]) * x[:, None]).sum(-1)
    best = jnp.take_along_axis(tokens, exact.argmax(1, keepdims=True), axis=1)[:, 0]
    # No token outside the shortlist can score more than the lowest bound on it.
    is_certain = jnp.all(exact.max(1) > bounds.min(1))
    return jax.lax.cond(is_certain, lambda: best, lambda: (w["wte.weight"] @ x.T).argmax(0))


@jax.jit(static_argnames="count")
def shortlisted(w: Weights, prompt: jax.Array, count: int) -> jax.Array:
    return decode(w, prompt, count, lambda x: best_token(w, x), **TUNED)


# --8<-- [end:shortlisted]


# --8<-- [start:speculative]
def int8_layers(w: Weights) -> Weights:
    """Makes an int8 copy of each layer's matrices. Call it once."""
    copies: Weights = {}
    for name, matrix in w.items():
        if name[:2] == "h." and matrix.ndim == 2:
            values, scale, _ = jax.jit(quantize, static_argnums=1)(matrix.T, 1)
            layer = name.removesuffix(".weight")
            copies |= {f"{layer}.values": values, f"{layer}.scale": scale}
    return copies


def int8_dense(w: Weights, name: str, x: jax.Array) -> jax.Array:
    return int8_product(w, name, x[:, 0])[0][:, None] + w[f"{name}.bias"]


@jax.jit(static_argnames=("count", "guesses"))
def speculative(w: Weights, prompt: jax.Array, count: int, guesses: int = 7) -> jax.Array:
    batch, start = prompt.shape

    def guess(state: tuple, position: jax.Array) -> tuple[tuple, jax.Array]:
        x, cache = features(w, state[0][:, None], state[1], position, int8_dense, attend_by_sums)
        token = int8_product(w, "head", x[:, 0] * w["head.spread"])[0].argmax(1)
        return (token, cache), token

    def add_tokens(state: tuple) -> tuple:
        last, tokens, cache = state  # `last` is the index of the last token that is certain.
        positions = start + last + jnp.arange(guesses)
        (_, cache), guessed = jax.lax.scan(guess, (tokens[:, last], cache), positions)
        run = jnp.concatenate([tokens[:, last, None], guessed.T], axis=1)
        # One float32 pass checks every guess, and overwrites their approximate keys and values.
        x, cache = features(w, run, cache, start + last, **TUNED)
        chosen = best_token(w, x.reshape(run.size, -1)).reshape(run.shape)
        accepted = jnp.cumprod(jnp.all(chosen[:, :-1] == guessed.T, axis=0)).sum()
        tokens = jax.lax.dynamic_update_slice_in_dim(tokens, chosen, last + 1, axis=1)
        return last + accepted + 1, tokens, cache

    x, cache = features(w, prompt, **TUNED)
    room = count + guesses  # The last run may go past the end.
    cache = jax.tree.map(lambda each: jnp.pad(each, ((0, 0), (0, room), (0, 0))), cache)
    tokens = jnp.zeros((batch, room), int).at[:, 0].set(best_token(w, x[:, -1]))
    state = jax.lax.while_loop(lambda state: state[0] < count - 1, add_tokens, (0, tokens, cache))
    return state[1][:, :count]


# --8<-- [end:speculative]

STEPS: dict[str, Any] = {
    "draft": draft,
    "fixed_length": fixed_length,
    "cached": cached,
    "swapped_head": swapped_head,
    "tuned": tuned,
    "shortlisted": shortlisted,
    "speculative": speculative,
}


def weights_for(step: Any, w: Weights, batch: int) -> Weights:
    """Returns the weights in the form that a step takes."""
    if step in (shortlisted, speculative):
        w = w | int8_table(w["wte.weight"])
    if step is speculative:  # Its float32 pass has several rows, as a batch does.
        return arranged(w, batch=8) | int8_layers(w)
    return arranged(w, batch) if step in (tuned, shortlisted) else w


def tokenizer() -> Tokenizer:
    return Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))


def prompts(batch: int) -> np.ndarray:
    """Cuts different prompts of one length from the text."""
    tokens = tokenizer().encode(TEXT).ids
    return np.array([tokens[5 * row :][:PROMPT_LENGTH] for row in range(batch)], np.int32)


if __name__ == "__main__":
    step, weights, prompt = STEPS[sys.argv[1]], load(), jnp.asarray(prompts(1))
    weights = weights_for(step, weights, batch=1)
    new_tokens = step(weights, prompt, 16 if step in (draft, fixed_length) else 128)
    print(tokenizer().decode(new_tokens[0].tolist()))
