"""Rules for the pages as they are written. tests/browser tests them as they are built."""

import re
import runpy

import jax
import numpy as np
import pytest
import typer
from conftest import ROOT

import jax_cookbook
from jax_cookbook import cli
from jax_cookbook.index import all_recipes

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in ROOT.glob("docs/**/*.md")
}
# Each example, and the test that runs it.
EXAMPLES = {
    "compare_two_functions": "test_compare.py",
    "running_total": "test_check.py",
    "slow_training": "test_site.py",
    **dict.fromkeys(
        ("doctor_in_a_block", "pallas_row_maxima", "test_no_recompiles"), "test_pages.py"
    ),
}


def test_every_python_block_is_included_from_code_that_is_run():
    blocks = [
        (name, body.strip())
        for name, page in PAGES.items()
        for body in re.findall(
            r"^ *(?:```+|~~~+) ?(?:py|ipy)\w*.*\n((?s:.*?))^ *(?:```|~~~)", page, re.M
        )
    ]
    assert len(blocks) > len(all_recipes())
    for name, body in blocks:
        found = re.fullmatch(r'--8<-- "(?:recipes/[\w/-]+\.py:\w+|docs/examples/(\w+)\.py)"', body)
        assert found, f"{name} has Python that nothing runs: {body}"
        if found[1]:
            assert f"{found[1]}.py" in (ROOT / "tests" / EXAMPLES[found[1]]).read_text()


def example(name):
    return runpy.run_path(str(ROOT / "docs/examples" / name))


def test_the_doctors_examples_pass():
    assert example("doctor_in_a_block.py")["report"].compilations == 20
    example("test_no_recompiles.py")["test_the_step_compiles_once"]()


def test_the_pallas_kernel_gives_the_right_answer():
    queries, keys = np.random.default_rng(0).random((2, 256, 256), np.float32)
    found = jax.jit(example("pallas_row_maxima.py")["best_scores"])(queries, keys)
    np.testing.assert_allclose(found[:, 0], (queries @ keys).max(axis=1), rtol=1e-3)


def test_every_myth_on_the_page_has_a_claim_and_every_such_claim_is_on_the_page():
    claimed = {
        name for each in all_recipes() for name in re.findall(r'myth="([\w-]+)"', each.source)
    }
    shown = re.findall(r"generated/myth\.([\w-]+)\.md", PAGES["docs/myths.md"])
    assert set(shown) == claimed
    assert len(shown) == PAGES["docs/myths.md"].count("\n## ")


def test_every_rule_of_the_checklist_links_to_its_evidence():
    rules = re.split(r"^\d+\. ", PAGES["docs/checklist.md"], flags=re.M)[1:]
    assert rules and all(re.search(r"\]\((recipes|tutorials|doctor)/", rule) for rule in rules)


@pytest.mark.parametrize(
    "command", typer.main.get_command(cli.app).commands.values(), ids=lambda each: each.name
)
def test_the_reference_has_every_command_and_option(command):
    section = (
        PAGES["docs/reference/commands.md"].split(f"\n## {command.name}\n")[1].split("\n## ")[0]
    )
    options = [name for each in command.params for name in each.opts if name.startswith("-")]
    assert [name for name in options if f"`{name}" not in section] == []


def test_the_reference_has_every_public_name():
    documented = PAGES["docs/reference/api.md"] + PAGES["docs/write-a-recipe.md"]
    missing = [
        n
        for n in jax_cookbook.__all__
        if not re.search(rf"(::: jax_cookbook\.|`){n}\b", documented)
    ]
    assert missing == []
