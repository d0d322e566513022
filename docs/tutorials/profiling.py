# %% [markdown]
# # Profile a step, and know where to look
#
# A trace holds thousands of events. You need two answers from it: is the device busy, and if it is,
# with what? This notebook captures a trace, gets both answers with a few lines of Python, and then
# shows where the same things are in a viewer.
#
# The patient is one step of text generation. Guess which of its three parts takes longest.

# %%
import re
import socket
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

print(jax.__version__, jax.devices())
warnings.filterwarnings("ignore", "builtin type .* has no __module__")  # from the trace reader


def make_step(largest):
    @jax.jit
    def step(params, hidden):
        with jax.named_scope("layers"):
            for weights in params["layers"]:
                hidden = jnp.tanh(hidden @ weights)
        with jax.named_scope("logits"):
            logits = hidden @ params["vocabulary"]
        with jax.named_scope("candidates"):
            return largest(logits)

    return step


step = make_step(lambda logits: jnp.sort(logits)[:, ::-1][:, :40])

rng = np.random.default_rng(0)
*layers, vocabulary, hidden = (
    jax.device_put(rng.standard_normal(shape, np.float32) / 16)
    for shape in [(256, 256)] * 4 + [(256, 32_000), (16, 256)]
)
params = {"layers": layers, "vocabulary": vocabulary}

# %% [markdown]
# `jax.named_scope` costs nothing at run time, and labels the operations inside it. Flax Linen and
# Equinox's layers add their own scopes. In NNX, add them yourself.
#
# ## Capture a few warm steps
#
# Compile first, or the trace will be a picture of the compiler. Wait for the last result inside the
# block, or the trace ends before the work does.

# %%
STEPS = 10


def capture(step):
    folder = Path(tempfile.mkdtemp(prefix="jax-trace-"))
    jax.block_until_ready(step(params, hidden))
    with jax.profiler.trace(folder, create_perfetto_trace=True):
        for number in range(STEPS):
            with jax.profiler.StepTraceAnnotation("generate", step_num=number):
                jax.block_until_ready(step(params, hidden))
    return folder


folder = capture(step)
for path in sorted(folder.rglob("*.*")):
    print(f"{path.stat().st_size:>9,} B  {path.name.replace(socket.gethostname(), 'HOST')}")

# %% [markdown]
# ## Is the device busy?
#
# `ProfileData` reads the `.xplane.pb` file. It has a plane for the host and for each accelerator, a
# line for each thread or stream, and events on the lines. Those that come from compiled code have an
# `hlo_op`. On a CPU, an operation that shares its work among threads returns early, and a later `end:`
# event marks when it was done. Threads overlap, so count the time in which *any* operation was running.


# %%
def read(folder):
    profile = jax.profiler.ProfileData.from_file(str(next(folder.rglob("*.xplane.pb"))))
    events = [event for plane in profile.planes for line in plane.lines for event in line.events]
    steps = [(event.start_ns, event.end_ns) for event in events if event.name == "generate"]
    operations = []
    for event in events:
        if name := dict(event.stats).get("hlo_op"):
            ends = [e.end_ns for e in events if e.name == f"end: {name}"]
            done = min((end for end in ends if end >= event.start_ns), default=0)
            operations.append((event.start_ns, max(event.end_ns, done), name))
    return steps, sorted(operations)


def print_busy_share(steps, operations):
    busy = covered_until = 0
    for start, end, _ in operations:
        busy += max(0, end - max(start, covered_until))
        covered_until = max(covered_until, end)
    elapsed = sum(end - start for start, end in steps)
    print(
        f"{elapsed / len(steps) / 1e6:.1f} ms a step, {busy / elapsed:.0%} of it in compiled code"
    )


steps, operations = read(folder)
print_busy_share(steps, operations)

# %% [markdown]
# This number decides where to look next. If it is low, the device is waiting for Python, and no
# faster kernel will help: see the table at the end. If it is high, go on.
#
# ## Which operations take the time?
#
# Add up the events by name. The names are those of the [optimized HLO](see-what-runs.py), where each
# instruction's `op_name` leads back to your scopes.


# %%
def print_costliest(step, operations):
    hlo = step.lower(params, hidden).compile().as_text()
    origins = dict(re.findall(r'%([\w.-]+) = .*op_name="([^"]*)"', hlo))
    spent = Counter()
    for start, end, name in operations:
        spent[name] += (end - start) / 1e6 / STEPS
    for name, milliseconds in spent.most_common(4):
        share = milliseconds / spent.total()
        print(f"{milliseconds:7.2f} ms {share:4.0%}  {name:<24} {origins.get(name, '')}")


print_costliest(step, operations)

# %% [markdown]
# The matrix products hold nearly all of the arithmetic, and on a CPU the sort takes most of the time.
# There is [a recipe for that](../recipes/operations/top-k.md). Apply it, and profile again, since the
# next bottleneck is rarely the one that you expect.

# %%
better = make_step(lambda logits: jax.lax.top_k(logits, 40)[0])
np.testing.assert_allclose(better(params, hidden), step(params, hidden), rtol=1e-5)

steps, operations = read(capture(better))
print_busy_share(steps, operations)
print_costliest(better, operations)

# %% [markdown]
# Whether the product at the top could go faster is a question for [the roofline](roofline.py).
#
# ## Open it in a viewer
#
# - **XProf:** `pip install xprof`, and then `xprof --logdir FOLDER`. With TensorBoard installed as well,
#   `tensorboard --logdir FOLDER` shows the same tools under *Profile*. Start with the *Trace Viewer*.
#   On an accelerator, *HLO Op Profile* is the table above, and *Memory Viewer* shows what is alive at
#   the peak.
# - **Perfetto:** open `perfetto_trace.json.gz`, from inside the folder, at
#   [ui.perfetto.dev](https://ui.perfetto.dev).
#
# In either, W and S zoom, and A and D pan. Zoom to one `generate` step, and find the rows with HLO
# names: the device's streams, or on a CPU the threads with `XLA` in their names. Look at the *gaps*
# in those rows first, and at what the Python row above is doing during them.
#
# | What you see | What it means | Go to |
# | --- | --- | --- |
# | A long `compile` event in a later step | Recompilation | [Spot recompilation](recompilation.py) |
# | Many short `PjitFunction` events in a step | Operations outside `jit` | [Jit the whole step](../recipes/jit/jit-whole-step.md) |
# | A gap under `tree_flatten` or `tree_unflatten` | Pytree overhead | [Flatten once](../recipes/pytrees/flatten-once.md) |
# | A gap under your loader | The device has no input | [Prefetch](../recipes/host/prefetch.md) |
# | A gap after each `float` or `item` | Python and the device take turns | [Fetch later](../recipes/jit/metrics-without-sync.md) |
# | A long `float` or `item`, and no gap | Python is waiting for real work | The table of operations |
# | Thousands of tiny operations in a `while` | The loop's own cost | [Loop overhead](../recipes/operations/loop-overhead.md) |
#
# Tracing slows Python down, so it makes the gaps look wider than they are. Use the profile to find
# the place, and [a timer](timing.py) to measure the fix.
