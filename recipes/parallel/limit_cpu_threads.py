"""Hold JAX to a few cores with affinity."""

# --8<-- [start:code]
import os

import jax


def hold_to_cores(count: int) -> None:
    """Linux only. Call it before the first array is made: threads inherit it when they start."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def size_thread_pools(count: int) -> None:
    """Also before the first array. The threads are fewer, and may run on any core."""
    os.environ["NPROC"] = str(count)


@jax.jit
def work(a: jax.Array) -> jax.Array:
    return a @ a


# --8<-- [end:code]

from collections.abc import Callable

from jax_cookbook import (
    CORES_USED,
    Claim,
    Skip,
    Variant,
    Variants,
    When,
    check_file,
    normal_arrays,
    scales_with_cores,
    worse_by,
)

# A setting of its own, even an unused one, gives a variant a process of its own.
PROCESS = {
    "backend": "cpu",
    "variants": {
        "affinity": {"env": {"COOKBOOK_LIMIT": "affinity"}},
        "NPROC": {"env": {"COOKBOOK_LIMIT": "NPROC"}},
        "OMP_NUM_THREADS": {"env": {"OMP_NUM_THREADS": "1"}},
        "Eigen flag": {
            "xla_flags": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
        },
    },
}


def variants() -> Variants:
    def matmul(limit: Callable = lambda count: None) -> Variant:
        limit(1)
        return Variant(work, normal_arrays()(1024, 1024))

    def pinned() -> Variant:
        if not hasattr(os, "sched_setaffinity"):
            raise Skip("needs Linux, to hold a process to some of the cores")
        return matmul(hold_to_cores)

    return {
        "default": matmul,
        "affinity": pinned,
        "NPROC": lambda: matmul(size_thread_pools),
        "OMP_NUM_THREADS": matmul,
        "Eigen flag": matmul,
    }


STILL_SEVERAL = worse_by(1.25, when=When(cores=2))
CLAIMS = [
    Claim("default", "affinity", scales_with_cores(), metric=CORES_USED),
    Claim("default", "NPROC", scales_with_cores(), metric=CORES_USED),
    Claim("NPROC", "OMP_NUM_THREADS", STILL_SEVERAL, metric=CORES_USED, myth="omp-num-threads"),
    Claim("NPROC", "Eigen flag", STILL_SEVERAL, metric=CORES_USED),
]


if __name__ == "__main__":
    check_file(__file__)
