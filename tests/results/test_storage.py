import json
import os
import re
from dataclasses import asdict, fields, replace

import pytest
from conftest import ROOT, assert_refused, claim_result, cookbook, results_of
from hypothesis import given
from hypothesis import strategies as st

from jax_cookbook._results import storage
from jax_cookbook._results.diff import describe_changes
from jax_cookbook._results.schema import (
    ClaimResult,
    Curve,
    Environment,
    Point,
    RecipeResult,
    Results,
)
from jax_cookbook.cli import app
from jax_cookbook.errors import UsageError

RESULTS = results_of(claim_result(stated="exactly 60 → 3", samples=[[[0.1, 0.01]] * 3]))
TEXT = json.dumps(asdict(RESULTS), indent=1, ensure_ascii=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_resaved_file_reads_the_same(tmp_path, encoding, newline):
    (tmp_path / "run.json").write_text(TEXT, encoding=encoding, newline=newline)
    assert storage.load(tmp_path / "run.json") == RESULTS


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TEXT[:200], "cut short"),
        ("", "cut short"),
        ("[" * 200_000, "not JSON"),
        ("[1, 2]", "not a results file"),
        ('{"format": 1, "findings": []}', "missing required field `environment`"),
        (TEXT.replace('"format": 1', '"format": 2'), "format 2"),
        (TEXT.replace('"format": 1', '"format": 0'), "not a results file"),
        (TEXT.replace('"held"', '"great"'), "'great' - at `$.claims[0].verdict`"),
        (TEXT.replace("10.5", "NaN"), "`$.claims[0].high`"),
        (TEXT + " " * storage.SIZE_LIMIT, "over 32 MB"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_gets_one_line_and_status_2(tmp_path, run_here, content, words):
    (tmp_path / "bad.json").write_text(content, encoding="utf-8")
    assert_refused(run_here(app, "diff", "bad.json", "bad.json", cwd=tmp_path), "bad.json", words)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    assert_refused(cookbook("diff", "absent.json", ".", cwd=tmp_path), "absent.json")
    assert_refused(cookbook("diff", ".", ".", cwd=tmp_path), "directory")


@given(
    st.sampled_from([field.name for field in fields(ClaimResult)]),
    st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists),
)
def test_any_value_in_any_field_is_refused_or_can_be_compared(tmp_path_factory, name, value):
    document = json.loads(TEXT)
    document["claims"][0][name] = value
    path = tmp_path_factory.getbasetemp() / "fuzzed.json"
    path.write_text(json.dumps(document))
    try:
        loaded = storage.load(path)
    except UsageError as error:
        assert name in str(error)
    else:
        assert "changed" in describe_changes(RESULTS, loaded)


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    storage.save(RESULTS, tmp_path / "run.json")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(UsageError, match="No space left"):
        storage.save(results_of(), tmp_path / "run.json")
    assert storage.load(tmp_path / "run.json") == RESULTS
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"]


def test_the_reference_page_documents_every_key():
    page = (ROOT / "docs/reference/results-file.md").read_text(encoding="utf-8")
    first_cells = "".join(re.findall(r"^\|[^|]*", page, re.M))
    kinds = (Results, Environment, RecipeResult, ClaimResult, Curve, Point)
    assert set(re.findall(r"`(\w+)`", first_cells)) == {
        f.name for kind in kinds for f in fields(kind)
    }


def test_a_compact_file_has_a_line_for_each_claim_and_loses_only_the_samples(tmp_path):
    claims = [claim_result(claim=name, samples=[[[0.1, 0.01]] * 3], low=0.0) for name in "abc"]
    storage.save_compact(results_of(*claims), tmp_path / "run.json")
    assert storage.load(tmp_path / "run.json").claims == [replace(c, samples=[]) for c in claims]
    lines = (tmp_path / "run.json").read_text().splitlines()
    assert [json.loads(line.rstrip(","))["claim"] for line in lines if '"claim"' in line] == [
        *"abc"
    ]
