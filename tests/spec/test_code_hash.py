"""A recipe's code hash changes with what the recipe does, and with nothing else."""

import numpy as np
import pytest

from jax_cookbook import normal_arrays
from jax_cookbook._spec.code_hash import code_hash

SOURCE = '''"""A title."""
import helper
from tools.shapes import SIZE


def step(x, *, scale=0, flag=None):
    """A docstring."""
    match x:
        case False:
            return {**x, "a": f"{x!r:>{scale}} {flag}" "!"}
    return [x[1:], x[:1], 1.0]
'''


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tools").mkdir()
    files = {
        "helper.py": "import indirect",
        "indirect.py": "import helper",
        "tools/__init__.py": "",
        "tools/shapes.py": "from . import near\nfrom .far import SIZE",
        "tools/near.py": "",
        "tools/far.py": "SIZE = 1",
        "unused.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    return tmp_path


def test_the_hash_is_the_same_on_every_python_and_in_every_release(folder):
    assert code_hash(SOURCE, folder)[:16] == "1358a5171514616b"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import helper", "# why\n\nimport helper  # noqa"),
        ("A title.", "Another title.\n\nAnd more."),
        ('    """A docstring."""\n', ""),
        ("x[:1], 1.0]", "\n        (x[:1]),\n        1.000,\n    ]"),
        ('"a"', "u'a'"),
        ('}" "!"', '}!"'),
    ],
)
def test_comments_docstrings_and_formatting_do_not_count(folder, old, new):
    assert old in SOURCE
    assert code_hash(SOURCE.replace(old, new), folder) == code_hash(SOURCE, folder)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1.0", "1"),
        ("scale=0", "scale=False"),
        ("flag=None", "flag=0"),
        ("case False", "case None"),
        ("x[1:], x[:1]", "x[:1], x[1:]"),
        ("    return [", "            return ["),
        ("x, *, scale", "x, scale"),
        ("!r", "!s"),
        ('"a"', '"a "'),
    ],
)
def test_any_change_to_the_code_counts(folder, old, new):
    assert code_hash(SOURCE.replace(old, new), folder) != code_hash(SOURCE, folder)


@pytest.mark.parametrize(
    ("name", "text", "counts"),
    [
        ("helper.py", "x = 1", True),
        ("helper.py", "# a comment", False),
        ("helper.py", "def (", True),
        ("indirect.py", "x = 1", True),
        ("tools/__init__.py", "x = 1", True),
        ("tools/near.py", "x = 1", True),
        ("tools/far.py", "x = 1", True),
        ("unused.py", "x = 1", False),
    ],
)
def test_the_modules_that_it_imports_from_its_folder_count(folder, name, text, counts):
    before = code_hash(SOURCE, folder)
    with (folder / name).open("a") as file:
        file.write(text)
    assert (code_hash(SOURCE, folder) != before) == counts


def test_the_harness_gives_recipes_the_inputs_that_the_recorded_runs_had():
    """No hash covers `normal_arrays`, so it must not change."""
    expected = np.random.default_rng(3).standard_normal((2, 5), np.float32) * np.float32(0.5)
    np.testing.assert_array_equal(normal_arrays(3)(2, 5, scale=0.5), expected, strict=True)
