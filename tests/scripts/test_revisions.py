import subprocess
import sys

import pytest

from jax_cookbook._scripts import comparing
from jax_cookbook._scripts.revisions import Commits
from jax_cookbook._scripts.runs import run_once
from jax_cookbook._scripts.sides import for_script
from jax_cookbook.cli import app
from jax_cookbook.errors import UsageError

SCRIPT = "import model\nprint(model.VALUE, open('config').read(), open('../data/set').read())"


def git(*args):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    return subprocess.check_output(["git", *identity, *args], text=True).strip()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Has two commits, a staged edit, an unstaged one, ignored data, and `src` on the path."""
    root = tmp_path / "my répo"
    for folder in ("src", "jobs", "data"):
        (root / folder).mkdir(parents=True)
    monkeypatch.chdir(root / "jobs")
    monkeypatch.setenv("PYTHONPATH", str(root / "src"))
    git("init", "--quiet", "..")
    files = {".gitignore": "data/", ".gitattributes": "config export-ignore", "data/set": "7"}
    for name, text in (files | {"jobs/job.py": SCRIPT}).items():
        (root / name).write_text(text)
    for version in (1, 2, 3, 4):
        (root / "src/model.py").write_text(f"VALUE = {version}")
        (root / "jobs/config").write_text(str(10 * version))
        if version < 4:
            git("add", "--all")
        if version < 3:
            git("commit", "--quiet", "--message", "Edit")
    return root


def commits(repository, revision, script="job.py"):
    return Commits(for_script(script, []), revision, repository.parent)


def test_each_version_runs_its_own_files_and_the_repository_is_unchanged(repository):
    before = contents(repository)
    history = commits(repository, "HEAD~1")
    outputs = [run_once(history.side(version)).output for version in history.versions()]
    assert outputs == ["1 10 7\n", "2 20 7\n", "4 40 7\n"]
    assert history.versions() == [*git("rev-parse", "HEAD~1", "HEAD").split(), "working tree"]
    assert contents(repository) == before


def test_an_editable_install_of_the_working_tree_is_hidden(repository, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.setattr(sys, "path", [*sys.path, str(repository / "src")])
    history = commits(repository, "HEAD")
    assert run_once(history.side(history.first)).output == "2 20 7\n"


def test_a_revision_that_imports_from_the_working_tree_is_refused(repository):
    path = f"import sys\nsys.path.insert(0, {str(repository / 'src')!a})\n"
    (repository / "jobs/job.py").write_text(path + SCRIPT)
    git("commit", "--quiet", "--message", "Fix the path", "job.py")
    history = commits(repository, "HEAD")
    with pytest.raises(UsageError, match=r"imported src.model\.py from the working tree"):
        run_once(history.side(history.first))


@pytest.mark.parametrize("revision", ["absent", "--all", ""])
def test_an_unknown_revision_is_refused(repository, revision):
    with pytest.raises(UsageError, match="is not a revision"):
        commits(repository, revision)


def test_a_script_that_the_revision_lacks_is_refused(repository):
    (repository / "jobs/new.py").touch()
    history = commits(repository, "HEAD", "new.py")
    with pytest.raises(UsageError, match=r"new\.py does not exist in commit"):
        history.side(history.first)


def test_the_command_finds_the_commit_that_changed_the_output(repository, run_here, monkeypatch):
    monkeypatch.setattr(comparing, "profile", lambda side, duration: {})
    before = contents(repository)
    options = ("--rev", "HEAD~1", "--bisect", "--budget", "0.001")
    done = run_here(app, "compare", "job.py", *options, cwd=repository / "jobs")
    assert done.returncode == 1 and "before: 1 10 7" in done.stdout, done.stdout + done.stderr
    assert git("rev-parse", "--short", "HEAD") in done.stdout
    assert contents(repository) == before
