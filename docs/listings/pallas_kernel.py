"""Checks the kernel on sizes that do not fill a block."""

import numpy as np
from pallas_kernel import with_pallas

rng = np.random.default_rng(0)
# --8<-- [start:sizes]
print("queries  keys  features  relative error")
for rows, columns, features in ((1, 1, 1), (129, 127, 20), (128, 300, 64)):
    queries, keys = rng.random((rows, features)), -rng.random((columns, features))
    error = np.abs(with_pallas(queries, keys) / (queries @ keys.T).max(axis=1) - 1).max()
    print(f"{rows:7}  {columns:4}  {features:8}  {error:14.0e}")
    assert error < 1e-5
# --8<-- [end:sizes]
