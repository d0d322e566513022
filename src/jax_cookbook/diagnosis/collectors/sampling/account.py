"""Charges the main thread's time between compilations to the user's lines."""

import dis
from itertools import takewhile

from jax_cookbook._xla import jax_internals
from jax_cookbook.diagnosis.collectors import callers, source
from jax_cookbook.diagnosis.collectors.compile_events import CompileEvents
from jax_cookbook.diagnosis.collectors.sampling.activities import Callees, is_waiting_for_jax
from jax_cookbook.diagnosis.collectors.sampling.stacks import Frame
from jax_cookbook.diagnosis.collectors.source import Place
from jax_cookbook.diagnosis.evidence import Evidence
from jax_cookbook.diagnosis.evidence.host import Spent, TimeKind
from jax_cookbook.diagnosis.evidence.run import Activity

_THREADING_FILES = ("_base.py", "queue.py", "thread.py", "threading.py")


class Account:
    """Gives each sample the time since the last one, less what JAX's own events have timed."""

    def __init__(
        self, evidence: Evidence, events: CompileEvents, callees: Callees, now: float
    ) -> None:
        self._evidence, self._events, self._callees = evidence, events, callees
        self._owed, self._latest = 0.0, now

    def advance(self, now: float) -> None:
        """Lets time pass, on a clock that stands still during tracing and compiling."""
        self._owed += now - self._latest
        self._latest = now

    def charge_tracing(self, stack: tuple[Place, ...]) -> None:
        """Charges tracing that has no event, as that of a scan outside jit, to its caller."""
        entries = [i for i, (code, _) in enumerate(stack) if jax_internals.is_tracing_entry(code)]
        if site := source.first_user_site(stack[entries[-1] :]):
            self._events.add_sampled_tracing(site, self._take())

    def charge(self, frames: list[Frame], activity: Activity, busy: float) -> None:
        """Charges what is owed to a sample, whose frames are listed from the inside out."""
        evidence, seconds, stack = self._evidence, self._take(), source.places_of(frames)
        if activity.kind == "import":
            evidence.importing += seconds
            return
        if (site := source.first_user_site(stack)) is None:
            return
        loop, kind = source.outermost_loop(stack), self._kind(frames, activity)
        if call := callers.differencing_call(stack):
            evidence.differencing[call] = evidence.differencing.get(call, 0.0) + seconds
        if kind == "calling" or is_waiting_for_jax(frames[0], self._callees):
            evidence.waiting += seconds * (1 - busy)
            evidence.spend(Spent(site, "waiting", loop), seconds * (1 - busy))
            seconds *= busy
        package = _package_called(stack) if kind == "python" else ""
        if kind == "python" and _is_assigning(frames[0]):
            # Freeing the old value's arrays lets go of the GIL, and another thread may keep it.
            evidence.spend(Spent(site, kind, loop, "threading"), seconds * (1 - busy))
            seconds *= busy
        evidence.spend(Spent(site, kind, loop, package), seconds)
        if activity.call and (work := evidence.eager_work.get(activity.call.site)):
            work.dispatching += seconds

    def _take(self) -> float:
        seconds = max(0.0, self._owed)
        self._owed -= seconds
        return seconds

    def _kind(self, frames: list[Frame], activity: Activity) -> TimeKind:
        """Says what a thread that is not waiting does."""
        codes = [frame.f_code for frame in reversed(frames)]
        if self._callees.is_calling(frames[0]) or jax_internals.may_be_computing(codes):
            return "calling"
        if activity.kind != "other":
            return "dispatch"
        if is_waiting_for_jax(frames[0], self._callees):
            return "dispatch" if jax_internals.is_jax(codes[-1]) else "calling"
        return "python"


def _is_assigning(frame: Frame) -> bool:
    """Tests whether a frame is giving a variable a new value."""
    operation = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    return operation.startswith(("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF"))


def _package_called(stack: tuple[Place, ...]) -> str:
    """Names the library that the user's line is in, or "threading" if it deals with a thread."""
    below = takewhile(lambda code: not source.is_user_code(code), (code for code, _ in stack))
    is_threading = any(code.co_filename.endswith(_THREADING_FILES) for code in below)
    return callers.library_called(stack).package or ("threading" if is_threading else "")
