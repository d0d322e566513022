"""Shows that the pool takes the sort out of the loop, and how often it repeats a level."""

import jax
from environment_resets import always_resetting, from_pool

in_loop = []
# --8<-- [start:sorts]
for collect in (always_resetting, from_pool):
    jaxpr = collect.trace(jax.random.key(0), 256, 64, 128).jaxpr
    (loop,) = (each for each in jaxpr.eqns if each.primitive.name == "scan")
    in_loop.append(" sort[" in str(loop.params["jaxpr"]))
    print(f"{collect.__name__}: {'a sort' if in_loop[-1] else 'no sort'} in the loop over steps")
# --8<-- [end:sorts]

# --8<-- [start:repeats]
for levels in (64, 256, 1024, 4096):
    different = levels * (1 - (1 - 1 / levels) ** 256)
    print(f"{levels:5,} levels: {1 - different / 256:3.0%} of the episodes repeat a level")
# --8<-- [end:repeats]

assert in_loop == [True, False]
