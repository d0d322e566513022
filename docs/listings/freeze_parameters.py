"""Counts the gradients of frozen matrices that remain after XLA's optimizations."""

import re

import jax
import jax.numpy as jnp
import optax
from freeze_parameters import (
    ADAM,
    ADAM_FOR_ADAPTERS,
    all_gradients,
    make_params,
    masking_gradients,
    with_partition,
)

params = make_params(lambda *shape, scale: jnp.zeros(shape), width=64, depth=4)
batch = jnp.zeros((16, 64)), jnp.zeros((16, 64))


@jax.jit
def with_logging(params, state, *batch):
    return with_partition(params, state, *batch), optax.tree.norm(all_gradients(params, *batch))


counts = []
# --8<-- [start:gradients]
for name, step, optimizer in (
    ("masking_gradients", masking_gradients, ADAM),
    ("with_partition", with_partition, ADAM_FOR_ADAPTERS),
    ("with_partition, and logging the gradients' norm", with_logging, ADAM_FOR_ADAPTERS),
):
    hlo = step.lower(params, optimizer.init(params), *batch).compile().as_text()
    counts.append(len(re.findall(r"= f32\[64,64\]\S* dot\(", hlo)))
    print(f"{counts[-1]}  {name}")
# --8<-- [end:gradients]

assert counts == [4, 0, 4]
