import json
import os

import pytest
from conftest import ROOT, assert_refused, cookbook, write_recipe

from jax_cookbook.errors import UsageError
from jax_cookbook.index import read_recipe, select


def test_list_gives_each_recipe_file_with_its_chapter_and_title():
    rows = json.loads(cookbook("list", "--json").stdout)
    assert len(rows) == len(list(ROOT.glob("recipes/*/*.py")))
    assert {
        "id": "jit-whole-step",
        "chapter": "jit",
        "title": "Jit the whole training step",
    } in rows
    assert len(cookbook("list").stdout.splitlines()) == len(rows)


def test_show_prints_the_code_and_nothing_else(tmp_path):
    done = cookbook("show", write_recipe(tmp_path / "demo.py"))
    assert (done.stdout, done.stderr) == ("def double(x):\n    return 2 * x\n", "")


def test_targets_may_be_ids_chapters_or_files_and_each_recipe_runs_once():
    chosen = select(["hoist_jit", "recompilation", str(ROOT / "recipes/jit/jit_whole_step.py")])
    assert [recipe.id for recipe in chosen[:2]] == ["hoist-jit", "bucket-shapes"]
    assert [recipe.id for recipe in chosen].count("hoist-jit") == 1
    assert chosen[-1].id == "jit-whole-step"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["check", "jit-hole-step"], "Did you mean 'jit-whole-step'?"),
        (["show", "nnx"], "Did you mean 'nnx-split-merge'?"),
        (["check", "zzzz"], "jax-cookbook list"),
        (["show", "pytrees"], "is a chapter"),
        (["check", "absent.py"], "No such file"),
        (["check", "--quick", "--large"], "cannot be combined"),
    ],
)
def test_bad_usage_is_refused_in_one_line(args, words):
    assert_refused(cookbook(*args), words)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (b"def f(:", "not valid UTF-8 Python"),
        ("x = 1".encode("utf-16"), "not valid UTF-8 Python"),
        (b"PROCESS = dict(cores=1)", "must be a literal"),
        (b"PROCESS = {'core': 1}", "unknown key 'core'"),
        (b"PROCESS = {'variants': {'a': {'cores': 0}}}", "needs a count"),
    ],
)
def test_a_malformed_recipe_is_refused_before_it_runs(tmp_path, source, words):
    (tmp_path / "bad.py").write_bytes(source)
    with pytest.raises(UsageError, match=words):
        read_recipe(tmp_path / "bad.py")


def test_a_recipe_saved_on_windows_reads_the_same(tmp_path):
    path = write_recipe(tmp_path / "demo.py")
    before = read_recipe(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_recipe(path) == before


def test_two_files_with_one_id_are_refused(tmp_path):
    with pytest.raises(UsageError, match="share the id 'demo'"):
        select([str(write_recipe(tmp_path / folder / "demo.py")) for folder in "ab"])


@pytest.mark.parametrize("args", [["--help"], ["list"], ["doctor", "--help"]])
def test_the_quick_commands_import_nothing_heavy(args):
    done = cookbook(*args, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"jax", "numpy", "scipy", "matplotlib", "rich"}
