"""Measures the cancellation in the expanded formula, with and without centring."""

import numpy as np
from pairwise_distances import by_matmul, by_subtracting


def not_centered(x, y):
    return np.sum(x**2, 1)[:, None] + np.sum(y**2, 1) - 2 * x @ y.T


points, noise = np.random.default_rng(0).standard_normal((2, 200, 128), np.float32)
pairs = {
    "ordinary points": (points, noise),
    "all shifted by 1,000": (points + 1000, noise + 1000),
    "near-duplicates": (points, points + noise / 1000),
}
errors = {}
# --8<-- [start:errors]
print(f"{'':20}  by_subtracting  by_matmul  not centered")
for name, (x, y) in pairs.items():
    exact = np.sum((x.astype(np.float64) - y) ** 2, axis=1)
    errors[name] = first, second, third = [
        np.median(np.abs(np.diag(distances(x, y)) / exact - 1))
        for distances in (by_subtracting, by_matmul, not_centered)
    ]
    print(f"{name:20}  {first:14.0e}  {second:9.0e}  {third:12.0e}")
# --8<-- [end:errors]

assert errors["all shifted by 1,000"][1] < 1e-6 < 1e-2 < errors["all shifted by 1,000"][2]
assert errors["near-duplicates"][0] < 1e-6 < 1e-2 < errors["near-duplicates"][1]
