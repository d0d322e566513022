"""Use closed forms for many tiny matrices."""

# --8<-- [start:code]
from typing import Any

import jax
import jax.numpy as jnp


# Slow on a CPU: calls LAPACK for each matrix. `a` has the axes (system, 3, 3), and `b` (system, 3).
@jax.jit
def with_linalg(a: jax.Array, b: jax.Array) -> jax.Array:
    # --8<-- [start:before]
    return jax.vmap(jnp.linalg.solve)(a, b)
    # --8<-- [end:before]


def cross(u: Any, v: Any) -> list[jax.Array]:
    return [u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))]


# Fastest: `a[i][j]` and `b[i]` are separate arrays, each with one value for every system.
@jax.jit
def by_components(a: Any, b: Any) -> list:
    # --8<-- [start:after]
    cofactors = cross(a[1], a[2]), cross(a[2], a[0]), cross(a[0], a[1])
    determinant = sum(a[0][j] * cofactors[0][j] for j in range(3))
    return [sum(cofactors[i][j] * b[i] for i in range(3)) / determinant for j in range(3)]
    # --8<-- [end:after]


def components(a: Any, b: Any) -> tuple[list, list]:
    if a.shape[-2:] != (3, 3) or b.shape[-1] != 3:
        raise ValueError(f"this formula is for 3 by 3 systems, not {a.shape} and {b.shape}")
    a, b = 1.0 * a, 1.0 * b  # A determinant of integers could overflow.
    return [[a[..., i, j] for j in range(3)] for i in range(3)], [b[..., i] for i in range(3)]


# Fast: the same formula, for the same arrays as `with_linalg`.
@jax.jit
def closed_form(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.stack(by_components(*components(a, b)), axis=-1)


def main() -> None:
    a, b = jnp.array([[[4.0, 1, 0], [1, 3, 1], [0, 2, 5]]]), jnp.array([[6.0, 10, 19]])
    print("with_linalg:  ", with_linalg(a, b)[0].round(4))
    print("closed_form:  ", closed_form(a, b)[0].round(4))
    print("by_components:", jnp.concatenate(by_components(*components(a, b))).round(4))


# --8<-- [end:code]

import numpy as np

from jax_cookbook import (
    Claim,
    Variant,
    Variants,
    When,
    at_least,
    by_backend,
    check_file,
    exactly,
    hlo_count,
)

PROCESS = {"reuse_memory": True}


def variants() -> Variants:
    rng, systems = np.random.default_rng(0), by_backend(100_000, 1_000_000)
    a = rng.uniform(-1, 1, (systems, 3, 3)).astype(np.float32) + 4 * np.eye(3, dtype=np.float32)
    b = rng.standard_normal((systems, 3), np.float32)

    def exact() -> np.ndarray:
        return np.linalg.solve(a.astype(np.float64), b[..., None])[..., 0]

    return {
        "linalg": Variant(with_linalg, *jax.device_put((a, b)), reference=exact),
        "closed form": Variant(closed_form, *jax.device_put((a, b)), reference=exact),
        "components": Variant(
            by_components,
            *jax.device_put(components(a, b)),
            output=lambda x: np.stack(x, axis=-1),
            reference=exact,
        ),
    }


ONE_THREAD = When(backend="cpu", threads=1)
CLAIMS = [
    Claim("linalg", "components", at_least(8, when=ONE_THREAD)),
    Claim("linalg", "closed form", at_least(3, when=ONE_THREAD)),
    Claim(
        "linalg",
        "components",
        exactly(candidate=0),
        metric=hlo_count("library calls", "custom-call"),
    ),
]


if __name__ == "__main__":
    check_file(__file__)
