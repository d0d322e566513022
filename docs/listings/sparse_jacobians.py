"""Shows the colours of a grid's columns, and that their number does not grow with the grid."""

from sparse_jacobians import colour_columns, grid_pattern

# --8<-- [start:colours]
print(colour_columns(grid_pattern(6)).reshape(6, 6))
for side in (16, 64, 128):
    count = colour_columns(grid_pattern(side)).max() + 1
    print(f"{side * side:6,} columns: {count} colours")
# --8<-- [end:colours]

assert count < 10
