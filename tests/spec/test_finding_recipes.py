import pytest
from conftest import ROOT, write_recipe

from jax_cookbook._spec.recipes import read_recipe, select
from jax_cookbook.errors import UsageError


def test_targets_may_be_ids_chapters_or_files_and_each_recipe_runs_once():
    chosen = select(["hoist_jit", "recompilation", str(ROOT / "recipes/jit/jit_whole_step.py")])
    assert [recipe.id for recipe in chosen[:2]] == ["hoist-jit", "bucket-shapes"]
    assert [recipe.id for recipe in chosen].count("hoist-jit") == 1
    assert chosen[-1].id == "jit-whole-step"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (b"\ndef f(:", "bad.py, line 2: SyntaxError: "),
        ("x = 1".encode("utf-16"), "not UTF-8 text"),
        (b"x = 1\ny = 2\n# \xe9", "not UTF-8 text"),
        (b"REQUIRES = 'jax'", "must be a list"),
        (b"REQUIRES = ['jax>>1']", "REQUIRES Expected"),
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


def test_a_folder_gives_its_recipes_and_not_its_helpers(tmp_path):
    (tmp_path / "helper.py").write_text("def f(:")
    with pytest.raises(UsageError, match="holds no recipe"):
        select([str(tmp_path)])
    write_recipe(tmp_path / "one.py"), write_recipe(tmp_path / "more" / "two.py")
    assert sorted(recipe.id for recipe in select([str(tmp_path)])) == ["one", "two"]
