# %% [markdown]
# # Time JAX correctly
#
# How long does this function take? The obvious way to find out gives a wrong answer in JAX, in
# either direction. This notebook makes each mistake once, and ends with a measurement that you can
# trust.

# %%
import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np

print(jax.__version__, jax.devices())


@jax.jit
def layer(x, weights):
    return jax.nn.gelu(x @ weights)


rng = np.random.default_rng(0)
x, weights = jax.device_put(list(rng.standard_normal((2, 1024, 1024), np.float32)))


def milliseconds(function):
    start = time.perf_counter()
    function()
    return 1000 * (time.perf_counter() - start)


# %% [markdown]
# ## Leave out the first call
#
# The first call traces the function and compiles it. Later calls with the same shapes and dtypes
# reuse that program. Both times are worth knowing, but they are two different numbers.

# %%
for call in range(1, 5):
    print(f"call {call}: {milliseconds(lambda: layer(x, weights).block_until_ready()):7.1f} ms")

# %% [markdown]
# In a training loop, warm up with two steps. The second gets the first one's output, which
# [can differ in type](../recipes/recompilation/stable-types.md) from the state that you built.
#
# ## Wait for the result
#
# A JAX call returns as soon as its work is queued. Stop the clock there, and you have timed the
# queueing. The work is then charged to whichever later line first needs the value.

# %%
start = time.perf_counter()
result = layer(x, weights)
returned = time.perf_counter()
result.block_until_ready()
finished = time.perf_counter()

print(f"the call returned after {1000 * (returned - start):6.2f} ms")
print(f"the work was done after {1000 * (finished - start):6.2f} ms")

# %% [markdown]
# You can catch this mistake with arithmetic. The product takes 2 × 1024³ operations, so each time
# implies a speed. A CPU core manages something like a hundred GFLOP/s.

# %%
for name, end in (("without waiting", returned), ("with waiting", finished)):
    print(f"{name:>16}: {2 * 1024**3 / (end - start) / 1e9:9,.0f} GFLOP/s")

# %% [markdown]
# `jax.block_until_ready(tree)` waits for every array in a tree. Wait for the inputs too, before you
# start the clock.
#
# ## Put the inputs on the device
#
# A NumPy argument is transferred on every call, and a float64 one is converted first. Include that
# only if your real program pays it too.


# %%
def typical(function, repeats=15):
    jax.block_until_ready(function())
    times = [milliseconds(lambda: jax.block_until_ready(function())) for _ in range(repeats)]
    return statistics.median(times)


total = jax.jit(jnp.sum)
on_host = np.asarray(x, np.float64)
print(f"device array:  {typical(lambda: total(x)):.2f} ms")
print(f"NumPy float64: {typical(lambda: total(on_host)):.2f} ms")

# %% [markdown]
# ## Return what you want timed
#
# The compiler removes work whose result is not used. A benchmark of a gradient that returns only
# the loss, to keep its output small, times no gradient.


# %%
def loss(weights, x):
    return jnp.mean(layer(x, weights) ** 2)


loss_only = jax.jit(lambda weights, x: jax.value_and_grad(loss)(weights, x)[0])
loss_and_gradient = jax.jit(jax.value_and_grad(loss))
for name, function in (("loss only", loss_only), ("loss and gradient", loss_and_gradient)):
    products = function.lower(weights, x).as_text().count("stablehlo.dot_general")
    spent = typical(lambda function=function: function(weights, x))
    print(f"{name:>18}: {spent:5.1f} ms; matrix products in the program: {products}")

# %% [markdown]
# Pass the inputs as arguments, too. What is computed from constants alone may be worked out while
# compiling.
#
# ## Take turns
#
# A machine's speed drifts, with its temperature and with whatever else it is running. Time one
# function for a while and then the other, and the drift between the two spells looks like a
# difference between the functions.
#
# Here a function is compared with *itself*, eight times in each way. The true ratio is 1.

# %%
small = x[:256]


def once():
    return milliseconds(lambda: layer(small, weights).block_until_ready())


def one_after_the_other(count=40):
    first, second = ([once() for _ in range(count)] for _ in range(2))
    return statistics.median(first) / statistics.median(second)


def taking_turns(count=40):
    return statistics.median(once() / once() for _ in range(count))


once()
for method in (one_after_the_other, taking_turns):
    ratios = sorted(method() for _ in range(8))
    print(f"{method.__name__:>20}:", "  ".join(f"{ratio:.2f}" for ratio in ratios))

# %% [markdown]
# On a quiet machine both rows are near 1. On a busy one the first strays further, because the two
# calls of a pair see the same conditions, and two long spells do not.
#
# ## All of it in one call
#
# [`jax_cookbook.compare`](../compare.md) warms up, waits, takes turns, checks that the outputs agree,
# and says how sure it is. It needs this book's package: `pip install .` in a clone.

# %%
import jax_cookbook

vector = x[0]
jax_cookbook.compare(
    jax.jit(lambda a, b, v: a @ b @ v), jax.jit(lambda a, b, v: a @ (b @ v)), x, weights, vector
)

# %% [markdown]
# Now that you can tell how long it takes, [see what JAX executes](see-what-runs.py) in that time.
