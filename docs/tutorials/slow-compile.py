# %% [markdown]
# # Hunt a slow compile down to its line
#
# Compile time follows the number of operations in a program, and hardly at all the size of its
# arrays. So when the first call takes minutes, some line of Python has run many times while it was
# traced. This notebook finds that line, without waiting for the slow compilation even once.
#
# The patient forecasts sales for several shops. It has two loops. Which is to blame?

# %%
import linecache
import re
import sysconfig
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from jax.extend.core import jaxprs_in_params

print(jax.__version__, jax.devices())


def smooth(sales, rate):
    level = sales[0]
    for day in sales[1:]:
        level = level + rate * (day - level)
    return level


def loss(params, sales, smooth=smooth):
    features = smooth(sales[:-1], params["rate"])
    for weights in params["layers"]:
        features = jnp.tanh(features @ weights)
    return jnp.mean((features - sales[-1]) ** 2)


def inputs(days):
    rng = np.random.default_rng(0)
    layers = list(rng.standard_normal((4, 32, 32), np.float32) / 6)
    return {"rate": np.float32(0.1), "layers": layers}, rng.random((days, 32), np.float32)


step = jax.jit(jax.grad(loss))

# %% [markdown]
# ## Shrink the problem, and time the stages
#
# The real data has years of days. Start with a size that compiles in seconds. A first call has three
# stages before it runs, and you can take them one at a time.


# %%
def stages(function, *args):
    jax.clear_caches()
    times = [time.perf_counter()]
    traced = function.trace(*args)
    times.append(time.perf_counter())
    lowered = traced.lower()
    times.append(time.perf_counter())
    lowered.compile()
    times.append(time.perf_counter())
    return dict(zip(("trace", "lower", "compile"), np.diff(times), strict=True))


for stage, seconds in stages(step, *inputs(64)).items():
    print(f"{stage:>8}: {seconds:.2f} s")

# %% [markdown]
# Tracing and lowering are Python, so `cProfile` can explain them, and
# [the persistent cache](../recipes/compile-time/compilation-cache.md) cannot skip them. Compiling is
# XLA. All three grow with the jaxpr.
#
# ## Find the size that the program grows with
#
# Double each size in turn, and count equations. This needs only tracing. A healthy program's count
# does not change.


# %%
def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):  # inside a jit, a scan or a cond
            yield from equations(inner)


for days in (16, 32, 64, 128):
    print(f"{days:>4} days: {len(list(equations(step.trace(*inputs(days)).jaxpr))):>5,} equations")

# %% [markdown]
# ## Ask the equations where they came from
#
# Every equation remembers the Python stack that made it, and so do those that `grad` derives from it.
# Count them by the innermost line that is not in an installed package. `source_info` is not a stable
# interface, so expect to adjust this one day.

# %%
INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))


def origin(equation):
    frames = equation.source_info.traceback.frames if equation.source_info.traceback else []
    for frame in frames:
        if not frame.file_name.startswith(INSTALLED):
            return frame.function_name, linecache.getline(frame.file_name, frame.line_num).strip()
    return "?", ""


counts = Counter(map(origin, equations(step.trace(*inputs(128)).jaxpr)))
for (function, line), count in counts.most_common(4):
    print(f"{count:>5,}  {function}: {line}")
assert counts.most_common(1)[0][0][0] == "smooth"

# %% [markdown]
# There is the line. The loop over layers is unrolled too, and is harmless, because it is short.
#
# ## If the jaxpr is small, ask XLA
#
# Now and then a modest program blows up inside the compiler. XLA can write the program out after each
# pass that changes it. For a whole script, set
# `XLA_FLAGS="--xla_dump_to=FOLDER --xla_dump_hlo_pass_re=.*"`. For one function, pass the same
# options to `compile`.

# %%
with tempfile.TemporaryDirectory() as folder:
    step.lower(*inputs(64)).compile({"xla_dump_to": folder, "xla_dump_hlo_pass_re": ".*"})
    sizes = [
        (found[1], path.read_text().count(" = "))
        for path in sorted(Path(folder).glob("*.txt"))
        if (found := re.search(r"\.\d{4}\..*after_(.*?)\.before_", path.name))
    ]

print(f"{len(sizes)} dumps. The passes that added the most instructions:")
growth = [(after - before, name, after) for (_, before), (name, after) in pairwise(sizes)]
for added, name, after in sorted(growth, reverse=True)[:3]:
    print(f"{added:>+8,} to {after:>7,}  {name}")

# %% [markdown]
# You do not need to read the dumps, only to see where they grow or stop:
#
# - **Growth in a fusion pass** means that XLA is repeating a long chain of cheap operations in many
#   kernels. Shorten the chain.
# - **If the compilation never ends,** the name of the last file says which pass was next. For
#   `constant_folding` before JAX 0.12, [pass the data as an argument](../recipes/jit/pass-data-as-argument.md).
# - **If the last pass is done and it still compiles,** the time is going to generating code for too
#   many kernels or, on a GPU, to autotuning them.
#
# ## Fix it, and check the growth
#
# The cure for a loop over time is [`scan`](../recipes/compile-time/scan-long-loops.md). For a loop
# over groups it is [`segment_sum`](../recipes/compile-time/ragged-groups.md), and over examples
# [`vmap`](../recipes/vectorize/vmap-not-loop.md).


# %%
def smooth_with_scan(sales, rate):
    def update(level, day):
        return level + rate * (day - level), None

    return jax.lax.scan(update, sales[0], sales[1:])[0]


fixed = jax.jit(jax.grad(lambda params, sales: loss(params, sales, smooth_with_scan)))
np.testing.assert_allclose(fixed(*inputs(16))["rate"], step(*inputs(16))["rate"], rtol=1e-3)

# %%
# Chart: Time to compile against the number of days. It rises for the loop, and is flat for scan.
all_days = [8, 16, 32, 64, 128]
figure, axes = plt.subplots(figsize=(5.5, 3), dpi=130, layout="constrained")
for label, function in (("Python loop", step), ("scan", fixed)):
    seconds = [sum(stages(function, *inputs(days)).values()) for days in all_days]
    axes.plot(all_days, seconds, "o-", label=label)
axes.set(xlabel="days", ylabel="trace, lower and compile (s)", ylim=0)
axes.legend()
plt.show()
