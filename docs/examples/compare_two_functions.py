import jax
import jax.numpy as jnp

from jax_cookbook import compare


@jax.jit
def by_differences(x: jax.Array) -> jax.Array:
    return jnp.sum((x[:, None] - x[None]) ** 2, axis=-1)


@jax.jit
def by_dot_products(x: jax.Array) -> jax.Array:
    norms = jnp.sum(x**2, axis=-1)
    return norms[:, None] + norms - 2 * jnp.matmul(x, x.T, precision="highest")


points = jax.random.normal(jax.random.key(0), (512, 128))
print(compare(by_differences, by_dot_products, points))
