"""Runs the code of one recipe, read from standard input, where jax_cookbook cannot be imported.

The recipe's own variants supply the inputs. They are built in a copy of the namespace, so the
copied code cannot lean on a name that is defined only below its region.
"""

import ast
import inspect
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

sys.modules["jax_cookbook"] = None

import jax  # noqa: E402

INPUTS = Path(__file__).parents[2] / "src/jax_cookbook/_spec/inputs.py"
called = set()


class NoteCalls(ast.NodeTransformer):
    """A trace function would do, but it slows JAX's own Python severalfold."""

    def visit_FunctionDef(self, node):
        node.body.insert(bool(ast.get_docstring(node)), ast.parse(f"note({node.name!r})").body[0])
        return self.generic_visit(node)

    def visit_Lambda(self, node):
        note = ast.parse("note('<lambda>')", mode="eval").body
        node.body = ast.copy_location(ast.BoolOp(ast.Or(), [note, node.body]), node)
        return self.generic_visit(node)


copied = {"__name__": "__main__", "note": called.add}
exec(compile(NoteCalls().visit(ast.parse(sys.stdin.read())), "copied", "exec"), copied)

rest = ast.parse(Path(sys.argv[1]).read_text().split("# --8<-- [end:code]")[1])
(harness,) = [node for node in rest.body if getattr(node, "module", "") == "jax_cookbook"]
rest.body.remove(harness)
claimed = []


class Skip(Exception):
    pass


def variant(function, *args, donates=False, **options):
    return SimpleNamespace(function=function, args=args, donates=donates)


def copy_if_array(leaf):
    return leaf.copy() if isinstance(leaf, jax.Array) else leaf


def claim(*sides, **options):
    if options.get("workload") or not options.get("large"):  # at the default size, either way
        claimed.extend(sides[:2])


scope = copied | {name.name: MagicMock() for name in harness.names}
scope |= runpy.run_path(str(INPUTS)) | {
    "__name__": "rest",
    "__file__": sys.argv[1],
    "usable_cores": lambda: 2,
    "Variant": variant,
    "Claim": claim,
    "Skip": Skip,
}
exec(compile(rest, "rest", "exec"), scope)

# Some recipes' variants are for another machine or process. This is how a user would call those.
if len(sys.argv) > 2:
    exec(sys.argv[2], scope)
else:
    for name, entry in scope["variants"]().items():
        if name in claimed:
            try:
                built = entry() if callable(entry) else entry
            except Skip:
                print("skipped", name)
                continue
            args = jax.tree.map(copy_if_array, built.args) if built.donates else built.args
            assert jax.tree.leaves(jax.block_until_ready(built.function(*args))), name

for name, value in copied.items():
    code = getattr(inspect.unwrap(value), "__code__", None) if callable(value) else None
    if code and code.co_filename == "copied":
        print("called" if code.co_name in called else "missed", name)
