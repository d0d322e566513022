import getpass
import socket
from pathlib import Path

import pytest

from jax_cookbook._text import scrub, wrap


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("--xla_dump_to=/scratch/alice/dump --xla_x=1", "--xla_dump_to=.../dump --xla_x=1"),
        ("No such file: '/mnt/c/Users/John Smith/x.npy'", "No such file: '.../x.npy'"),
        (r"No such file: 'C:\\Users\\alice\\x.npy'", "No such file: '.../x.npy'"),
        ("gs://alices-bucket/runs/x.npy", ".../x.npy"),
        ("file:///srv/alice/x.npy", ".../x.npy"),
        (
            "unsupported operand for /: 'str' and/or 1/2",
            "unsupported operand for /: 'str' and/or 1/2",
        ),
    ],
)
def test_paths_keep_only_their_last_part(text, public):
    assert scrub(text) == public


@pytest.fixture
def named(monkeypatch):
    def name(user, host):
        monkeypatch.setattr(getpass, "getuser", lambda: user)
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        monkeypatch.setattr(Path, "home", lambda: Path("/home", user))

    return name


@pytest.mark.parametrize("name", ["jax", "cookbook", "jax-cookbook", "run", "a", "gpu", "host"])
def test_a_name_that_is_an_ordinary_word_damages_no_sentence(named, name):
    text = "Use @jax.jit, as a gpu or host needs, and run `jax-cookbook show`: jax.errors, jax>=1"
    named(name, name)
    assert scrub(text) == text


@pytest.mark.parametrize(
    ("user", "host", "text", "public"),
    [
        ("jax", "gpu", "ssh jax@gpu, or gpu:8476", "ssh <user>@<host>, or <host>:8476"),
        (
            "jax",
            "gpu",
            "/srv/jax and /home/jax/x and user 'jax'",
            ".../<user> and ~/x and user '<user>'",
        ),
        (
            "ann",
            "box7.lab",
            "ann's run_ann on box7: cannot",
            "<user>'s run_<user> on <host>: cannot",
        ),
        ("ann", "box7", "/home/anne/x /old/home/ann/x", ".../x .../x"),
    ],
)
def test_a_private_name_is_removed(named, user, host, text, public):
    named(user, host)
    assert scrub(text) == public


def test_a_line_of_the_report_does_not_end_between_a_number_and_its_unit():
    assert wrap("it took 4.8 s in 3 steps", 11) == ["it took", "4.8 s in 3", "steps"]
