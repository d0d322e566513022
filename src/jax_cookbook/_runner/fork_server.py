"""Starts workers by forking a process that has imported JAX, and has not started its backend.

Importing takes most of a second, and a check starts about two hundred workers. This needs Linux.
"""

import gc
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module

# Imported by name and only in the server, because the parent must not import JAX.
_WORKER, _SAMPLERS = "jax_cookbook._runner.worker", "jax_cookbook._measure.samplers"
_MESSAGE_BYTES = 65536
# A request is the extra environment variables of a new worker, or the id of one to poll.
_Request = dict[str, str] | int


class ForkServer:
    """The parent's handle on a process that forks workers. Close it when done.

    Args:
        env: The environment of the server, and so of every worker.
        timeout: The limit, in seconds, on one request.
    """

    def __init__(self, env: Mapping[str, str], timeout: float) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.settimeout(timeout)
        self._lock = threading.Lock()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                env=env,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C reaches only the parent
            )

    def ask(self, request: _Request, descriptors: Sequence[int] = ()) -> int | None:
        """Returns a new worker's process id, or an exit status. Raises OSError if it has failed."""
        with self._lock:
            try:
                socket.send_fds(self._socket, [pickle.dumps(request)], descriptors)
                return pickle.loads(self._socket.recv(_MESSAGE_BYTES))
            except (OSError, EOFError) as error:
                self._process.kill()  # or a late answer would be taken for the next one
                raise OSError("the fork server has stopped") from error

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()


class ForkedProcess:
    """A forked worker, with the parts of `subprocess.Popen` that its handle uses."""

    def __init__(self, server: ForkServer, env: dict[str, str]) -> None:
        self._server = server
        self._lock = threading.Lock()
        self.returncode: int | None = None
        (its_in, ours_in), (ours_out, its_out), (ours_err, its_err) = (os.pipe() for _ in range(3))
        try:
            pid = server.ask(env, (its_in, its_out, its_err))
        except OSError:
            for descriptor in (ours_in, ours_out, ours_err):
                os.close(descriptor)
            raise
        finally:
            for descriptor in (its_in, its_out, its_err):
                os.close(descriptor)
        assert pid is not None
        self.pid = pid
        self.stdin = os.fdopen(ours_in, "wb")
        self.stdout, self.stderr = os.fdopen(ours_out, "rb"), os.fdopen(ours_err, "rb")

    def poll(self) -> int | None:
        with self._lock:
            if self.returncode is None:
                try:
                    self.returncode = self._server.ask(self.pid)
                except OSError:
                    self.returncode = -signal.SIGKILL  # a worker ends with its parent
            return self.returncode

    def kill(self) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def wait(self) -> None:
        while self.poll() is None:
            time.sleep(0.005)


def _become_worker(env: dict[str, str], descriptors: Sequence[int]) -> None:
    """Turns a new fork into a worker with these standard streams. It never returns."""
    try:
        os.setsid()
        for standard, descriptor in enumerate(descriptors):
            os.dup2(descriptor, standard)
            os.close(descriptor)
        os.environ.update(env)
        tempfile.tempdir = None  # so that it reads TMPDIR again
        import_module(_WORKER).serve()
    finally:
        os._exit(1)


def serve() -> None:
    """Answers requests on the socket that is standard input, until the parent is gone."""
    gc.disable()
    import_module(_WORKER)
    import_module(_SAMPLERS)
    gc.freeze()  # or a collection in a worker would copy every shared page
    requests = socket.socket(fileno=os.dup(0))
    while True:
        message, descriptors, _, _ = socket.recv_fds(requests, _MESSAGE_BYTES, 3)
        if not message:
            return
        request: _Request = pickle.loads(message)
        answer: int | None
        if isinstance(request, int):
            ended, status = os.waitpid(request, os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif (answer := os.fork()) == 0:
            requests.close()
            _become_worker(request, descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        requests.send(pickle.dumps(answer))


if __name__ == "__main__":
    serve()
