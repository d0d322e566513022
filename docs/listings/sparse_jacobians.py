"""Shows the colors of a grid's columns, and that their number does not grow with the grid."""

from sparse_jacobians import color_columns, grid_pattern

# --8<-- [start:colors]
print(color_columns(grid_pattern(6)).reshape(6, 6))
for side in (16, 64, 128):
    count = color_columns(grid_pattern(side)).max() + 1
    print(f"{side * side:6,} columns: {count} colors")
# --8<-- [end:colors]

assert count < 10
