"""Runs the code of one recipe, read from standard input, where jax_cookbook cannot be imported.

The recipe's own variants supply the inputs. They are built in a copy of the namespace, so the
copied code cannot lean on a name that is defined only below its region.
"""

import ast
import inspect
import runpy
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

sys.modules["jax_cookbook"] = None

import jax  # noqa: E402

INPUTS = Path(__file__).parents[1] / "src/jax_cookbook/inputs.py"
called = set()


def note_call(frame, event, argument):
    if frame.f_code.co_filename == "copied":
        called.add(frame.f_code.co_name)


sys.settrace(note_call)
threading.settrace(note_call)
copied = {"__name__": "__main__"}
exec(compile(sys.stdin.read(), "copied", "exec"), copied)

rest = ast.parse(Path(sys.argv[1]).read_text().split("# --8<-- [end:code]")[1])
(harness,) = [node for node in rest.body if getattr(node, "module", "") == "jax_cookbook"]
rest.body.remove(harness)
claimed = []
scope = copied | {name.name: MagicMock() for name in harness.names}
scope |= {
    "__name__": "rest",
    "normal_arrays": runpy.run_path(str(INPUTS))["normal_arrays"],
    "usable_cores": lambda: 2,
    "Variant": lambda function, *args, **options: SimpleNamespace(function=function, args=args),
    "Claim": lambda *sides, large=False, **options: large or claimed.extend(sides[:2]),
}
exec(compile(rest, "rest", "exec"), scope)

for name, variant in scope["variants"]().items():
    if name in claimed:
        built = variant() if callable(variant) else variant
        assert jax.tree.leaves(jax.block_until_ready(built.function(*built.args))), name

for name, value in copied.items():
    code = getattr(inspect.unwrap(value), "__code__", None) if callable(value) else None
    if code and code.co_filename == "copied":
        print("called" if code.co_name in called else "missed", name)
