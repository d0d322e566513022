"""The parent's handle on a worker: starts it, talks to it, and leaves nothing of it behind."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any, Literal

import psutil

from jax_cookbook.accelerators import has_tpu
from jax_cookbook.machine import usable_cores
from jax_cookbook.needs import ProcessNeeds

_MARK = "COOKBOOK_WORKER"
_KEPT_OUTPUT = 4096


class WorkerFailure(Exception):
    """A request gave no result. The message says why."""

    def __init__(self, reason: str, verdict: Literal["error", "skipped"] = "error") -> None:
        super().__init__(reason)
        self.verdict = verdict


def worker_environment(needs: ProcessNeeds, inherited: Mapping[str, str]) -> dict[str, str]:
    # A warm persistent cache would turn compile times into file reads.
    env = {**inherited, "JAX_ENABLE_COMPILATION_CACHE": "false", **dict(needs.env)}
    if not has_tpu():
        env["TPU_SKIP_MDS_QUERY"] = "1"  # or an installed libtpu asks a cloud's metadata server
    if needs.backend:
        env["JAX_PLATFORMS"] = needs.backend
    if needs.cpu_devices:
        devices = usable_cores() if needs.cpu_devices == "cores" else needs.cpu_devices
        env["JAX_NUM_CPU_DEVICES"] = str(devices)
    if needs.xla_flags:
        env["XLA_FLAGS"] = f"{env.get('XLA_FLAGS', '')} {needs.xla_flags}".strip()
    return env


class Worker:
    """A process running `jax_cookbook.worker`. Close it when done."""

    def __init__(self, needs: ProcessNeeds, timeout: float) -> None:
        self._timeout = timeout
        self._mark = uuid.uuid4().hex
        self._started = time.time()
        self._answers: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._last_output = b""
        self._is_busy = False
        # A worker is killed when done, so it cannot remove its own temporary files.
        self._scratch = tempfile.TemporaryDirectory(prefix="cookbook-", ignore_cleanup_errors=True)
        self._closing = threading.Lock()
        self._is_closed = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "jax_cookbook.worker"],
            env=worker_environment(needs, os.environ)
            | {_MARK: self._mark, "TMPDIR": self._scratch.name},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # one group to kill, and Ctrl-C reaches only the parent
        )
        threading.Thread(
            target=self._read_answers, args=(self._process.stdout,), daemon=True
        ).start()
        self._drain = threading.Thread(
            target=self._read_output, args=(self._process.stderr,), daemon=True
        )
        self._drain.start()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: str, *args: Any) -> Any:
        """Calls a method of the worker's Session."""
        self.finish()
        self.send(request, *args)
        return self.finish()

    def send(self, request: str, *args: Any) -> None:
        """Like `ask`, without waiting."""
        assert self._process.stdin is not None
        self._is_busy = True
        with suppress(OSError, ValueError):  # `finish` reports a dead worker
            self._process.stdin.write(pickle.dumps((request, args)))
            self._process.stdin.flush()

    def finish(self) -> Any:
        """Waits for the answer to the request under way, if there is one."""
        if not self._is_busy:
            return None
        self._is_busy = False
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                status, value = self._answers.get(timeout=0.1)
                break
            except queue.Empty:
                # Polled, because a child of the worker can hold the pipe open after its death.
                if not self.is_alive:
                    self.close()
                    raise WorkerFailure(self._cause_of_death()) from None
                if time.monotonic() > deadline:
                    self.close()
                    raise WorkerFailure(
                        f"timed out: one step took over {self._timeout:g} s (see --timeout)"
                    ) from None
        if status != "ok":
            raise WorkerFailure(value, "skipped" if status == "skipped" else "error")
        return pickle.loads(value)

    def close(self) -> None:
        with self._closing:
            if not self._is_closed:  # by a second call, its process id may be another's
                self._kill()
                self._scratch.cleanup()
                self._is_closed = True

    def _kill(self) -> None:
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        # Children that left the group still carry the mark.
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_recent = process.create_time() >= self._started - 5
                if is_recent and process.environ().get(_MARK) == self._mark:
                    process.kill()
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()

    def _read_answers(self, pipe: IO[bytes]) -> None:
        with pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._answers.put(pickle.load(pipe))

    def _read_output(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), 65536):
                self._last_output = (self._last_output + chunk)[-_KEPT_OUTPUT:]

    def _cause_of_death(self) -> str:
        self._drain.join(timeout=1)
        code = self._process.returncode
        if code == -9:
            cause = "was killed (SIGKILL), most likely for using too much memory"
        elif code < 0:
            cause = f"crashed ({signal.strsignal(-code)})"
        else:
            cause = f"exited with status {code}"
        lines = self._last_output.decode(errors="replace").strip().splitlines()
        return f"the worker {cause}" + (f"; its last output: {lines[-1][-300:]}" if lines else "")
