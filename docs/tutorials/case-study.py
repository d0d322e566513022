# %% [markdown]
# # A case study: one training loop, five fixes
#
# This is a small transformer, trained the way that a first draft often is. The model is jitted, and the
# loop is slow all the same. We fix one thing at a time, measure what each fix buys, and check that the
# model learns exactly what it did before.
#
# The notebook uses Optax, Matplotlib and this book's [`compare`](../compare.md).

# %%
import time
from functools import partial

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax

import jax_cookbook

print(jax.__version__, jax.devices())

# %% [markdown]
# ## The model and the data
#
# Each text counts upwards in steps of 1, 2 or 3, so the model has to look back to predict the next token.
# Texts come as Python lists of many lengths, as they would from a tokenizer.

# %%
VOCABULARY, WIDTH, DEPTH, LONGEST, BATCH, STEPS = 32, 32, 2, 24, 8, 150
rng = np.random.default_rng(0)


def make_text():
    start, stride, length = rng.integers(VOCABULARY), rng.integers(1, 4), rng.integers(9, 25)
    return [int(start + stride * i) % VOCABULARY for i in range(length)]


def weights(*shape):
    return jax.device_put(rng.standard_normal(shape, np.float32) / shape[0] ** 0.5)


batches = [[make_text() for _ in range(BATCH)] for _ in range(STEPS)]
shapes = {"qkv": (WIDTH, 3 * WIDTH), "up": (WIDTH, 2 * WIDTH), "down": (2 * WIDTH, WIDTH)}
initial = {
    "tokens": weights(VOCABULARY, WIDTH),
    "positions": weights(LONGEST, WIDTH),
    "blocks": [{name: weights(*shape) for name, shape in shapes.items()} for _ in range(DEPTH)],
    "out": weights(WIDTH, VOCABULARY),
}
optimizer = optax.adam(3e-3, eps=1e-6)


def norm(x):
    return x * jax.lax.rsqrt(jnp.mean(x**2, axis=-1, keepdims=True) + 1e-6)


def text_loss(params, tokens, length):
    """Attention looks only backwards, so padding after `length` cannot affect the real tokens."""
    count = len(tokens) - 1
    x = params["tokens"][tokens[:-1]] + params["positions"][:count]
    for block in params["blocks"]:
        q, k, v = jnp.split(norm(x) @ block["qkv"], 3, axis=-1)
        scores = jnp.where(jnp.tri(count, dtype=bool), q @ k.T / WIDTH**0.5, -1e9)
        x = x + jax.nn.softmax(scores) @ v
        x = x + jax.nn.gelu(norm(x) @ block["up"]) @ block["down"]
    losses = optax.softmax_cross_entropy_with_integer_labels(norm(x) @ params["out"], tokens[1:])
    return jnp.mean(losses, where=jnp.arange(count) < length - 1)


def update(state, grads):
    params, opt_state = state
    updates, opt_state = optimizer.update(grads, opt_state)
    return optax.apply_updates(params, updates), opt_state


# %% [markdown]
# ## The first draft
#
# The gradient of one text is jitted. The loop averages it over the batch, updates the weights and logs
# the loss.

# %%
text_gradient = jax.jit(jax.value_and_grad(text_loss))


def naive_step(state, texts, prepare=jnp.array):
    results = [text_gradient(state[0], prepare(text), len(text)) for text in texts]
    loss, grads = jax.tree.map(lambda *each: sum(each) / len(each), *results)
    return update(state, grads), loss


def train(step, batches):
    state, losses = (initial, optimizer.init(initial)), []
    for texts in batches:
        state, loss = step(state, texts)
        losses.append(float(loss))
    return np.array(losses)


runs = {}


def run(name, training):
    """Trains from cold, and then compares warm steps with those of the version before."""
    compiling = []

    def listen(event, seconds, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            compiling.append(seconds)

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(listen)
    start = time.perf_counter()
    losses = training(batches)
    seconds = time.perf_counter() - start
    jax.monitoring.unregister_event_duration_listener(listen)
    print(f"{seconds:.1f} s in all, {sum(compiling):.1f} s of it in {len(compiling)} compilations")

    gain = None
    if runs:
        before = list(runs.values())[-1]["training"]
        gain = jax_cookbook.compare(before, training, batches[:25], tolerance=1e-3)
        print(f"once warm: {gain.ratio:.2f}x ({gain.low:.2f} to {gain.high:.2f}), {gain.verdict}")
    runs[name] = {
        "training": training,
        "losses": losses,
        "seconds": seconds,
        "compiling": sum(compiling),
        "gain": gain,
    }


run("first draft", partial(train, naive_step))

# %% [markdown]
# Why so slow? Ask [the doctor](../doctor/index.md), which watches a block and names lines.

# %%
jax.clear_caches()
with jax_cookbook.doctor(quiet=True) as report:
    train(naive_step, batches)
print(report)
assert {"recompile-shape", "eager-ops"} <= {finding.rule for finding in report.findings}

# %% [markdown]
# ## 1. Pad the texts to one shape
#
# Start with the costliest finding: `text_loss` compiles once for each length. The loss already takes a length, so
# [padding](../recipes/recompilation/bucket-shapes.md) is all that is missing. NumPy does it, which is
# also [the quick way to convert a list](../recipes/host/host-arrays.md).


# %%
def pad(text):
    return np.array(text + [0] * (LONGEST - len(text)), np.int32)


run("pad", partial(train, partial(naive_step, prepare=pad)))

# %% [markdown]
# ## 2. Use vmap for the batch
#
# With one shape, the texts can be stacked, and [the loop over them can go](../recipes/vectorize/vmap-not-loop.md).
# So does the averaging of eight gradient trees, one small operation at a time.


# %%
def stack(texts):
    return np.stack([pad(text) for text in texts]), np.array([len(t) for t in texts], np.int32)


@jax.jit
@jax.value_and_grad
def batch_gradient(params, batch):
    return jax.vmap(text_loss, in_axes=(None, 0, 0))(params, *batch).mean()


def batched_step(state, batch):
    loss, grads = batch_gradient(state[0], batch)
    return update(state, grads), loss


run("vmap", partial(train, lambda state, texts: batched_step(state, stack(texts))))

# %% [markdown]
# ## 3. Jit the whole step
#
# Adam is still outside `jit`, where it dispatches a dozen operations for each array.
# [Move the boundary outwards](../recipes/jit/jit-whole-step.md).

# %%
jitted_step = jax.jit(batched_step)
run("jit the step", partial(train, lambda state, texts: jitted_step(state, stack(texts))))

# %% [markdown]
# ## 4. Fetch the losses later
#
# `float(loss)` makes Python wait for each step before it pads the next batch.
# [Keep the arrays](../recipes/jit/metrics-without-sync.md), and fetch them at the end.


# %%
def train_without_waiting(batches):
    state, losses = (initial, optimizer.init(initial)), []
    for texts in batches:
        state, loss = jitted_step(state, stack(texts))
        losses.append(loss)
    return np.array(jax.device_get(losses))


run("fetch later", train_without_waiting)

# %% [markdown]
# ## 5. Run 25 steps in a call
#
# Python still pads each batch and dispatches each step.
# [`scan`](../recipes/jit/steps-per-call.md) takes the dispatch away.

# %%
scanned_steps = jax.jit(partial(jax.lax.scan, batched_step))


def train_in_runs(batches):
    state, losses = (initial, optimizer.init(initial)), []
    for start in range(0, len(batches), 25):
        stacked = [stack(texts) for texts in batches[start : start + 25]]
        state, some = scanned_steps(state, tuple(map(np.stack, zip(*stacked, strict=True))))
        losses.append(some)
    return np.concatenate(jax.device_get(losses))


run("scan", train_in_runs)

# %% [markdown]
# ## What each fix bought

# %%
# Chart: For each version, the time of the whole run from cold, and its warm gain over the last.
figure, (cold, warm) = plt.subplots(
    1, 2, figsize=(7.5, 3), dpi=130, sharey=True, layout="constrained"
)
compiling = [each["compiling"] for each in runs.values()]
rest = [each["seconds"] - each["compiling"] for each in runs.values()]
cold.barh(list(runs), compiling, label="compiling")
cold.barh(list(runs), rest, left=compiling, label="the rest")
cold.set(xlabel=f"seconds for {STEPS} steps, from cold")
cold.invert_yaxis()
cold.legend()
for name, gain in ((name, each["gain"]) for name, each in runs.items() if each["gain"]):
    warm.plot([gain.low, gain.high], [name, name], "|-", color="C0")
    warm.plot(gain.ratio, name, "o", color="C0", markersize=4)
warm.axvline(1, color="black", linewidth=0.8)
warm.set(xscale="log", xlabel="warm speed-up over the row above")
warm.set_xticks([1, 2, 5, 10], ["1x", "2x", "5x", "10x"])
warm.minorticks_off()
plt.show()

# %% [markdown]
# The fixes do different jobs. Padding removes compilations, and does little for a warm step. `vmap`
# removes some of the step's Python, and the outer `jit` most of the rest. The last two fixes have much
# less left to take. That is the sign to stop, or to turn to
# [the profile](profiling.py). The doctor agrees:

# %%
jax.clear_caches()
with jax_cookbook.doctor(quiet=True) as report:
    train_in_runs(batches)
print(report)
assert not report.findings

# %% [markdown]
# ## Is it still the same training run?
#
# Every version started from the same weights and saw the same batches. Only the order of some
# floating-point sums has changed.

# %%
# Chart: The loss over the training steps. The curves of all six versions lie on top of each other.
reference = runs["first draft"]["losses"]
figure, axes = plt.subplots(figsize=(6, 3), dpi=130, layout="constrained")
for width, (name, each) in zip(np.linspace(6, 0.8, len(runs)), runs.items(), strict=True):
    axes.plot(each["losses"], linewidth=width, label=name)
axes.set(xlabel="step", ylabel="loss")
axes.legend(ncols=2)
plt.show()

difference = max(np.abs(each["losses"] - reference).max() for each in runs.values())
print(f"loss {reference[0]:.2f} -> {reference[-1]:.2f}; largest difference {difference:.1e}")
assert reference[-1] < reference[0] / 2
assert difference < 0.01
