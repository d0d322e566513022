"""Runs a function as each process of a small JAX cluster, on this machine's loopback."""

import os
import pickle
import runpy
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from jax_cookbook._runner.loading import prefer_helpers_in
from jax_cookbook._runner.process import on_backend
from jax_cookbook.errors import PeerFailure, Skip

_LOOPBACK = "127.0.0.1"


def run_peers(function: Callable[..., Any], count: int, *args: Any, timeout: float = 120) -> list:
    """Calls `function(address, count, index, *args)` in each of `count` new CPU processes.

    Args:
        function: Defined at the top level of a file. It joins the cluster at `address`.
        count: How many processes to start. Each has one device.
        *args: Further arguments, which must pickle. So must the result.
        timeout: Seconds after which they are all stopped.

    Returns:
        Each process's result, in order.

    Raises:
        PeerFailure: If one fails or they take too long. None is left running, in any case.
    """
    if sys.platform == "win32":
        raise Skip("needs Linux or macOS, where JAX has collectives between CPU processes")
    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        address = f"{_LOOPBACK}:{probe.getsockname()[1]}"
    # gRPC would send even a loopback connection to a proxy.
    env = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    env = on_backend("cpu", env) | {"JAX_NUM_CPU_DEVICES": "1"}
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        peers = []
        for index in range(count):
            job = (function.__code__.co_filename, function.__name__, (address, count, index, *args))
            (folder / f"{index}").write_bytes(pickle.dumps(job))
            peer = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, folder / f"{index}"],
                env=env,
                stdin=subprocess.PIPE,
                stdout=cleanup.enter_context((folder / f"{index}.log").open("wb")),
                stderr=subprocess.STDOUT,
            )
            peers.append(cleanup.enter_context(peer))
            cleanup.callback(peer.kill)
        _wait(peers, folder, timeout)
        return [pickle.loads((folder / f"{index}.out").read_bytes()) for index in range(count)]


def _wait(peers: list[subprocess.Popen], folder: Path, timeout: float) -> None:
    """Waits for all the peers, and raises at the first failure.

    The survivors would otherwise wait in a collective for minutes.
    """
    deadline = time.monotonic() + timeout
    while (codes := [peer.poll() for peer in peers]) != [0] * len(peers):
        for index, code in enumerate(codes):
            if code:
                output = (folder / f"{index}.log").read_text(errors="replace").strip()
                last = output.rpartition("\n")[2][-300:]
                raise PeerFailure(f"process {index} ended with status {code}. {last}".strip())
        if time.monotonic() > deadline:
            raise PeerFailure(f"the processes took over {timeout:g} s")
        time.sleep(0.05)


def _end_with_launcher() -> None:
    os.read(0, 1)  # returns when the launcher's end of the pipe closes, however it died
    os._exit(1)


def _serve(job: Path) -> None:
    """Runs one peer: reads its job from a file, and writes its result beside that."""
    from jax_cookbook._xla import jax_internals

    threading.Thread(target=_end_with_launcher, daemon=True).start()
    jax_internals.bind_cpu_collectives_to(_LOOPBACK)
    path, name, args = pickle.loads(job.read_bytes())
    prefer_helpers_in(Path(path).parent)
    try:
        job.with_suffix(".out").write_bytes(pickle.dumps(runpy.run_path(path)[name](*args)))
    except Exception as error:
        # An ordinary exit would first wait for the others, at JAX's shutdown barrier.
        print(f"{type(error).__name__}: {' '.join(str(error).split())}", flush=True)
        os._exit(1)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
