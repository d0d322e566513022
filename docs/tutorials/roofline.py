# %% [markdown]
# # How fast could it be?
#
# Before you tune a kernel, find out whether there is anything to gain. A machine can do only so much
# arithmetic in a second, and move only so many bytes. Whichever takes longer is a floor under the
# time:
#
# `time ≥ max(operations / peak FLOP/s, bytes / bandwidth)`
#
# This notebook measures both limits, predicts five kernels from them, and then times the kernels.

# %%
import time

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

print(jax.__version__, jax.devices())
rng = np.random.default_rng(0)


def array(*shape):
    return jax.device_put(rng.random(shape, np.float32))


def best_seconds(function, *args, repeats=10):
    """The best time, since the question is what the machine can do when nothing disturbs it."""
    function = jax.jit(function)
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        jax.block_until_ready(function(*args))
        times.append(time.perf_counter() - start)
    return min(times[1:])


# %% [markdown]
# ## Measure the two limits
#
# A large matrix product comes closest to the peak of arithmetic. For bandwidth, read an array that is
# much larger than the caches, and write almost nothing. No single kernel is best everywhere, so try a
# few.

# %%
peak = max(2 * n**3 / best_seconds(jnp.matmul, array(n, n), array(n, n)) for n in (1024, 2048))

large = array(8192, 8192)
readers = (jnp.sum, jnp.max, lambda matrix: matrix @ matrix[0])
bandwidth = max(large.nbytes / best_seconds(reader, large) for reader in readers)

ridge = peak / bandwidth
print(f"peak       {peak / 1e9:6.0f} GFLOP/s in float32")
print(f"bandwidth  {bandwidth / 1e9:6.1f} GB/s")
print(f"ridge      {ridge:6.1f} operations for each byte")

# %% [markdown]
# The ridge is the number to remember. A kernel that does fewer operations than that for each byte it
# moves is limited by memory, and cheaper arithmetic will not speed it up.
#
# These are the limits that JAX reaches, which are below the data sheet's. On an accelerator, use larger
# arrays, and measure the peak for [the dtype and precision](../recipes/precision/matmul-precision.md)
# that you train in.
#
# ## Predict, and then measure
#
# Count by hand. Multiplying a batch of `b` rows by an `n` × `n` matrix takes `2 b n²` operations. The
# bytes are those of the inputs and the result, each moved once, and for a small batch nearly all of them
# are the matrix's `4 n²`. So it does about `b / 2` operations for each byte, which is called its
# arithmetic intensity.

# %%
n = len(large)
kernels = {
    f"matmul, batch {b}": (jnp.matmul, (array(b, n), large), 2 * b * n**2) for b in (1, 16, 256)
}
kernels["2x + 1"] = (lambda x: 2 * x + 1, (large,), 2 * n**2)
kernels["row variance"] = (lambda x: jnp.var(x, axis=1), (large,), 4 * n**2)

points = {}
print(f"{'':<18}{'ops/byte':>9}  {'limit':<11}{'floor':>9}{'measured':>11}{'of the roof':>13}")
for name, (function, args, operations) in kernels.items():
    result = jax.eval_shape(function, *args)
    moved = sum(arg.nbytes for arg in args) + result.size * result.dtype.itemsize
    floor = max(operations / peak, moved / bandwidth)
    seconds = best_seconds(function, *args, repeats=5)
    points[name] = (operations / moved, operations / seconds)
    limit = "arithmetic" if operations / moved > ridge else "memory"
    print(
        f"{name:<18}{operations / moved:>9.2f}  {limit:<11}"
        f"{1000 * floor:>6.1f} ms{1000 * seconds:>8.1f} ms{floor / seconds:>13.0%}"
    )

# %%
# Chart: The roofline of this machine, with the five kernels of the table above as points under it.
figure, axes = plt.subplots(figsize=(6, 3.6), dpi=130, layout="constrained")
intensities = np.array([0.1, ridge, 1000])
axes.loglog(intensities, np.minimum(peak, bandwidth * intensities) / 1e9, color="black")
for name, (intensity, speed) in points.items():
    axes.plot(intensity, speed / 1e9, "o", label=name)
axes.set(xlabel="operations for each byte", ylabel="GFLOP/s")
axes.legend(loc="lower right")
plt.show()

# %% [markdown]
# ## Read the chart
#
# | Where the kernel is | What would help |
# | --- | --- |
# | On the slope | Move fewer bytes: a larger [batch](../recipes/vectorize/vmap-not-loop.md), [narrower types](../recipes/precision/low-precision.md), or fusion with its neighbours under one `jit`. |
# | On the flat part | Do less arithmetic, with [a better order](../recipes/operations/contraction-order.md) or algorithm, or use narrower types. |
# | Far below the roof | Something that you did not count. Find it. |
#
# ## Chase one gap
#
# `2x + 1` could hardly be simpler, yet on a CPU it tends to sit far below the roof. The model left
# something out: the result is a new array, and the operating system has to supply and clear every page
# of it. If that is the cause, [writing into the input's buffer](../recipes/memory/donate-buffers.md)
# should close the gap.

# %%
in_place = jax.jit(lambda x: 2 * x + 1, donate_argnums=0)
buffer, times = large.copy(), []
for _ in range(6):
    start = time.perf_counter()
    buffer = in_place(buffer).block_until_ready()
    times.append(time.perf_counter() - start)

print(f"floor:     {1000 * 2 * large.nbytes / bandwidth:6.1f} ms")
print(f"new array: {1000 * best_seconds(lambda x: 2 * x + 1, large):6.1f} ms")
print(f"in place:  {1000 * min(times[1:]):6.1f} ms")

# %% [markdown]
# A kernel can also land *above* the roof, when its data stays in a cache or its reads and writes
# overlap. The roof itself is good to a factor of about two, and that is enough for the decision: within that
# factor of the roof, stop tuning the kernel, and look for a way to need less of it.
