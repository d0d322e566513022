import pytest

from jax_cookbook._text import scrub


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
