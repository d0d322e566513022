"""Starts and stops all the collectors for one run."""

import linecache
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from threading import get_ident
from typing import TYPE_CHECKING

from jax_cookbook.diagnosis.collectors import source
from jax_cookbook.diagnosis.collectors.sampler import Sampler
from jax_cookbook.diagnosis.evidence import Evidence
from jax_cookbook.diagnosis.faults import guarded

if TYPE_CHECKING:
    from jax_cookbook.diagnosis.collectors.compile_events import CompileEvents
    from jax_cookbook.diagnosis.collectors.samples import SampleCollector


class Monitor:
    """Collects the evidence of one run. Its clock starts at once, and only `attach` imports JAX.

    Attributes:
        evidence: The record that the collectors are filling in.
        samples: The collector that stack samples go to, once attached.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        source.ignore_parser_warnings()
        self.evidence = Evidence(folder=Path.cwd())
        self.samples: SampleCollector | None = None
        self._clock = clock
        self._started = self._attached = clock()
        self._main_thread = get_ident()
        self._events: CompileEvents | None = None
        self._sampler: Sampler | None = None

    def attach(self, *, sample: bool = True) -> None:
        """Starts listening to JAX's events and, with `sample`, starts the sampling thread."""
        self.evidence.has_jax = True
        guarded(self._attach, self.evidence.faults)(sample)

    def _attach(self, sample: bool) -> None:
        from jax_cookbook.diagnosis.collectors.compile_events import CompileEvents
        from jax_cookbook.diagnosis.collectors.samples import SampleCollector

        self._events = CompileEvents(self.evidence, self._clock)
        self.samples = SampleCollector(self.evidence, self._events, self._main_thread, self._clock)
        self._attached = self._clock()
        if sample:
            self._sampler = Sampler(self.samples.observe, self.evidence.faults)
            self._sampler.start()
        self._events.start()

    def finish(self) -> Evidence:
        """Stops the collectors, and returns the evidence."""
        evidence = self.evidence
        evidence.seconds = self._clock() - self._started
        if self._sampler:
            self._sampler.stop()
            evidence.why_sampling_stopped = self._sampler.why_stopped
        evidence.seconds_with_jax = self._clock() - self._attached
        if self._events:
            guarded(self._events.stop, evidence.faults)()
        guarded(_name_cells, evidence.faults)(evidence)
        # Another thread may still be inside a listener, and must not change what a rule iterates.
        return replace(
            evidence,
            programs=dict(evidence.programs),
            batched_conds=dict(evidence.batched_conds),
            unfinished_tracing=dict(evidence.unfinished_tracing),
        )


def _name_cells(evidence: Evidence) -> None:
    """Records the names of notebook cells, each of which runs as a file with a random name."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None or not hasattr(shell.compile, "format_code_name"):  # old IPython lacks it
        return
    for file in list(linecache.cache):
        if found := shell.compile.format_code_name(file):
            evidence.cell_names[file] = found[1]
