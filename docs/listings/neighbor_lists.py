"""Shows the error of a list that has overflowed."""

import numpy as np
from neighbor_lists import all_pairs, make_particles, with_list

x, v, box = make_particles(16)
exact, found = all_pairs(x, v, box, 20)[1], []
# --8<-- [start:capacity]
print("capacity  overflowed  largest error in a velocity")
for capacity in (4, 16):
    (_, velocities), overflowed = with_list(x, v, box, 20, capacity)
    found.append((bool(overflowed), error := np.abs(velocities - exact).max()))
    print(f"{capacity:8}  {overflowed!s:>10}  {error:27.0e}")
# --8<-- [end:capacity]

assert [(flag, error > 1e-4) for flag, error in found] == [(True, True), (False, False)]
