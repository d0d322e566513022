# %% [markdown]
# # See what JAX executes
#
# Your Python is not what runs. It is traced into a jaxpr, lowered to StableHLO, and compiled into
# optimized HLO and then machine code. You can read each of the first three, and each answers a
# different question.
#
# | To find out | Read | With |
# | --- | --- | --- |
# | What did my Python ask for? | The jaxpr | `jax.make_jaxpr(f)(x)` |
# | What was handed to the compiler? | StableHLO | `jax.jit(f).lower(x).as_text()` |
# | What will run? | Optimized HLO | `jax.jit(f).lower(x).compile().as_text()` |

# %%
import re

import jax
import jax.numpy as jnp

print(jax.__version__, jax.devices())


def layer(x, weights):
    hidden = x @ weights
    _unused = jnp.cos(hidden)
    for _ in range(2):
        hidden = jnp.sin(hidden) * 0.5
    return hidden


# Shapes are enough: nothing in this notebook runs the function.
x = jax.ShapeDtypeStruct((128, 512), jnp.float32)
weights = jax.ShapeDtypeStruct((512, 256), jnp.float32)

# %% [markdown]
# ## The jaxpr: what you asked for

# %%
jax.make_jaxpr(layer)(x, weights)

# %% [markdown]
# Each line is one primitive operation, with the dtype and shape of its result. Three things show here:
#
# - **The loop is gone.** Python ran it, and left two `sin` and two `mul`. A jaxpr with thousands of
#   lines is [why a compilation is slow](slow-compile.py).
# - **Every dtype is written out.** An `f64` or a `convert_element_type` that you did not expect is
#   [a promotion](../recipes/precision/avoid-float64.md).
# - **The unused `cos` is still there.** A jaxpr is not optimized, so its length is not a run time.
#
# It is also the place to see what a transformation does. This is what `vmap` makes of a `cond`:

# %%
jax.make_jaxpr(jax.vmap(lambda x: jax.lax.cond(x > 0, jnp.sqrt, jnp.exp, x)))(jnp.ones(4))

# %% [markdown]
# There is no `cond` in it. Both `sqrt` and `exp` run, and `select_n` picks between their results,
# [which can be costly](../recipes/vectorize/vmap-of-cond.md).
#
# ## StableHLO: what the compiler gets

# %%
lowered = jax.jit(layer).lower(x, weights)
print(lowered.as_text())

# %% [markdown]
# This is the same program in XLA's input language, without the `cos`. Read it for what JAX decided
# on your behalf: the `precision` of each product, the shardings, and which arguments are donated.
#
# ## Optimized HLO: what runs
#
# The text ends with the `ENTRY` computation, which is the place to start. Each instruction carries
# notes for debuggers and for the backend, which are cut here to keep the lines short.

# %%
compiled = lowered.compile()
hlo = compiled.as_text()


def show(name):
    body = re.search(rf"^{re.escape(name)} .*?^}}", hlo, re.M | re.S)[0]
    print(re.sub(r", (metadata|backend_config|frontend_attributes)=.*", "", body))


show("ENTRY")

# %% [markdown]
# Read an instruction as `name = dtype[shape]{layout} operation(operands)`. The layout lists the axes
# from the fastest-changing in memory to the slowest, so `{1,0}` is row-major.
#
# Apart from the parameters, each line here is about one kernel, and its result is an array in memory.
# A `fusion` is several operations in one kernel. Its `calls=` names the computation that holds them:

# %%
show(re.findall(r"calls=(%[\w.-]+)", hlo)[-1])

# %% [markdown]
# The values inside a fusion are never stored as arrays. That is most of what `jit` gains on
# elementwise code.
#
# In a real program this text runs to thousands of lines. Search it, and do not read it:
#
# | Search for | It may mean |
# | --- | --- |
# | `copy` of a large shape, in a loop's body | [An update that is not in place](../recipes/operations/scatter-gather.md) |
# | `all-gather` | [A sharded array being put back together](../recipes/parallel/collectives.md) |
# | `f64` | [A promotion](../recipes/precision/avoid-float64.md) |
# | `sort` | [A job for `top_k`](../recipes/operations/top-k.md) |
# | `callback` | [A call into Python](../recipes/host/custom-call.md) |
#
# ## What it will cost
#
# The compiler also estimates arithmetic, and plans memory. Both are easy to predict for this
# function, so check them. The product takes a multiplication and an addition for each of
# 128 × 512 × 256 triples, and a float32 is four bytes.

# %%
print(f"operations, predicted: {2 * 128 * 512 * 256:>12,}")
for name, stage in (("before optimizing", lowered), ("after optimizing", compiled)):
    estimate = (stage.cost_analysis() or {}).get("flops", float("nan"))
    print(f"{name:>21}: {estimate:>12,.0f}")

memory = compiled.memory_analysis()
print(f"\narguments: {memory.argument_size_in_bytes:>9,} B", end="")
print(f", predicted {4 * (128 * 512 + 512 * 256):,}")
print(f"result:    {memory.output_size_in_bytes:>9,} B, predicted {4 * 128 * 256:,}")
print(f"scratch:   {memory.temp_size_in_bytes:>9,} B")

# %% [markdown]
# The sum of the three sizes, less `alias_size_in_bytes` for what is donated, is what a call needs on
# the device. So you can find the largest batch that fits without allocating one.
#
# Treat the arithmetic as a rough guide. It counts a loop's body once, whatever the number of steps:

# %%
for steps in (1, 100):
    looped = jax.jit(lambda w, n=steps: jax.lax.scan(lambda w, _: (w @ w, None), w, length=n)[0])
    cost = looped.lower(jax.ShapeDtypeStruct((64, 64), jnp.float32)).cost_analysis() or {}
    print(f"{steps:>3} steps: {cost.get('flops', float('nan')):,.0f} operations")

# %% [markdown]
# Neither analysis sees inside a call to a library, whose arithmetic and scratch space are its own
# business. For where the time really goes, [take a profile](profiling.py).
