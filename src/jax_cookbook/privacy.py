"""Keeps the host name, the user name and paths out of files that people post in public."""

import getpass
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_ROOT = r"(?:\w+://|(?:[A-Za-z]:|~)?[/\\])"
# Only quotes show where a path with spaces in it ends.
_QUOTED_FOLDERS = re.compile(rf"(?<=['\"]){_ROOT}[^'\"]*[/\\](?=[^'\"]*['\"])")
_FOLDERS = re.compile(rf"(?<![\w./\\]){_ROOT}[^\s'\",]*[/\\]")
_PRIVATE_SETTING = re.compile("ADDRESS|HOST|SERVER|URL|TOKEN|SECRET|PASSWORD|_KEY$|_DIR$")


def scrub(text: str) -> str:
    """Cuts absolute paths down to their last part, and removes the user's and the host's name."""
    with suppress(RuntimeError):
        if len(Path.home().parts) > 1:
            text = re.sub(re.escape(str(Path.home())) + r"(?!\w)", "~", text)
    text = _FOLDERS.sub(".../", _QUOTED_FOLDERS.sub(".../", text))
    host = socket.gethostname()
    names = {host: "<host>", host.partition(".")[0]: "<host>"}
    with suppress(KeyError, OSError):
        names[getpass.getuser()] = "<user>"
    for name, stand_in in names.items():
        if name:
            text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", stand_in, text)
    return text


def public_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment variables that steer JAX and XLA."""
    return {
        name: "<set>" if _PRIVATE_SETTING.search(name) else scrub(value)
        for name, value in sorted(environ.items())
        if name.startswith(("JAX_", "XLA_")) or name in ("NPROC", "PJRT_NPROC")
    }
