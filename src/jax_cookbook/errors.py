"""Defines the exceptions that the package raises on purpose."""


class UsageError(Exception):
    """Bad usage or input. The command line prints the message alone and exits with status 2."""


class OutputMismatch(Exception):
    """Two functions that should compute the same thing returned different results."""


class Skip(Exception):
    """Raised by a recipe that cannot run on this machine. The message says what it needs."""


class MeasurementError(Exception):
    """A sample would not measure what it claims to, so it was not taken."""


class PeerFailure(Exception):
    """One of the processes that `run_peers` started failed, and the rest were stopped."""


class Recompiled(AssertionError):
    """Something compiled inside `no_recompiles()`."""
