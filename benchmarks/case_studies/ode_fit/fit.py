"""Fits a model of a drug's concentration to eight dosing experiments. Run it with a step's name."""

import json
import sys
import time
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optimistix as optx
from scipy.integrate import solve_ivp

jax.config.update("jax_enable_x64", True)

TIMES = np.geomspace(0.25, 48, 24)
DOSES = np.geomspace(2, 256, 8)
# The rates of absorption and of exchange with tissue, and the two constants of elimination.
TRUE = np.array([1.2, 0.5, 0.2, 6.0, 20.0])
GUESS = np.log([0.6, 1.0, 0.1, 10.0, 10.0])
TOLERANCE = 1e-8


# --8<-- [start:model]
def rates(t: Any, amounts: Any, params: Any) -> Any:
    (gut, blood, tissue), (absorb, enter, leave, fastest, half) = amounts, params
    exchange = enter * blood - leave * tissue
    return -absorb * gut, absorb * gut - exchange - fastest * blood / (half + blood), exchange


def blood_levels(log_params: jax.Array, dose: Any, adjoint: Any) -> jax.Array:
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(rates),
        diffrax.Tsit5(),
        t0=0.0,
        t1=TIMES[-1],
        dt0=0.01,
        y0=(dose, 0.0, 0.0),
        args=jnp.exp(log_params),
        saveat=diffrax.SaveAt(ts=jnp.asarray(TIMES)),
        stepsize_controller=diffrax.PIDController(rtol=TOLERANCE, atol=TOLERANCE),
        adjoint=adjoint,
        throw=False,  # A trial step may be too stiff. Its infinite result is then rejected.
    )
    return solution.ys[1] / dose


# --8<-- [end:model]

BACKWARD = diffrax.RecursiveCheckpointAdjoint()  # The default.


# --8<-- [start:draft]
def draft(measured: jax.Array) -> Any:
    def loss(log_params: jax.Array, measured: jax.Array) -> Any:
        total: Any = 0.0
        for dose, levels in zip(DOSES, measured, strict=True):
            total += jnp.sum((blood_levels(log_params, dose, BACKWARD) - levels) ** 2)
        return total

    return optx.minimise(loss, optx.BFGS(TOLERANCE, TOLERANCE), GUESS, measured, max_steps=1000)


# --8<-- [end:draft]


# --8<-- [start:batched]
def residuals(log_params: jax.Array, measured: jax.Array, adjoint: Any) -> jax.Array:
    return jax.vmap(lambda dose: blood_levels(log_params, dose, adjoint))(DOSES) - measured


def batched(measured: jax.Array) -> Any:
    def loss(log_params: jax.Array, measured: jax.Array) -> jax.Array:
        return jnp.sum(residuals(log_params, measured, BACKWARD) ** 2)

    return optx.minimise(loss, optx.BFGS(TOLERANCE, TOLERANCE), GUESS, measured, max_steps=1000)


# --8<-- [end:batched]


# --8<-- [start:least_squares]
def forward_residuals(log_params: jax.Array, measured: jax.Array) -> jax.Array:
    return residuals(log_params, measured, diffrax.ForwardMode())


def least_squares(measured: jax.Array) -> Any:
    solver: Any = optx.LevenbergMarquardt(TOLERANCE, TOLERANCE)
    return optx.least_squares(forward_residuals, solver, GUESS, measured)


# --8<-- [end:least_squares]

STEPS = {each.__name__: each for each in (draft, batched, least_squares)}


def measurements(seed: int) -> np.ndarray:
    """Simulates the experiments with SciPy's solver, and adds noise."""
    span = 0, TIMES[-1]
    solved = (
        solve_ivp(rates, span, (d, 0, 0), t_eval=TIMES, args=(TRUE,), rtol=1e-9) for d in DOSES
    )
    exact = np.array([each.y[1] for each in solved]) / DOSES[:, None]
    return exact + 0.005 * np.random.default_rng(seed).standard_normal(exact.shape)


def main(step: str, data_sets: str = "1") -> None:
    """Prints a line of JSON for each data set."""
    for seed in range(int(data_sets)):
        measured, start = jnp.asarray(measurements(seed)), time.perf_counter()
        solution = STEPS[step](measured)
        params = np.exp(solution.value).tolist()
        seconds, iterations = time.perf_counter() - start, int(solution.stats["num_steps"])
        print(json.dumps({"seconds": seconds, "iterations": iterations, "params": params}))


if __name__ == "__main__":
    main(*sys.argv[1:])
