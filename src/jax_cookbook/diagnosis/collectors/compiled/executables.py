"""Keeps a description of each compiled program, without keeping the program alive."""

import itertools
import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jax_cookbook._xla import jax_internals, protos, work
from jax_cookbook._xla.buffers import planned_bytes
from jax_cookbook._xla.modules import Instruction, Module, text
from jax_cookbook._xla.traces import ProgramId
from jax_cookbook.diagnosis.collectors.compiled import origins
from jax_cookbook.diagnosis.evidence import Site

_MAX_PROGRAMS = 400
_KEPT_PLANS = 5
# Cached programs are numbered from here downwards, until the profiler has seen them.
_UNSEEN = -2
# How many of the latest programs are searched for an instruction whose program is not known.
_SEARCHED_PROGRAMS = 20


@dataclass(eq=False)
class Executable:
    """A compiled program.

    Attributes:
        proto: Its optimized HLO module, without constants.
        caller: The line whose call compiled it, if that was seen.
        memory: Its `memory_analysis()`.
        seconds: The time that the profiler has seen it run for.
    """

    proto: Any
    caller: Site | None
    memory: Any
    seconds: float = 0.0

    @classmethod
    def describe(cls, executable: Any, caller: Site | None = None) -> "Executable":
        proto = protos.parse("HloModule", jax_internals.serialized_module(executable))
        return cls(proto, caller, jax_internals.memory_statistics(executable))

    @cached_property
    def module(self) -> Module:
        module = Module(self.proto)
        origins.restore_stacks(module)
        return module

    @cached_property
    def id(self) -> ProgramId:
        return ProgramId(text(self.proto.name), self.proto.id)

    @property
    def name(self) -> str:
        name = self.id.name.removeprefix("jit_")
        return "<lambda>" if name.rstrip("_") == "_lambda" else name

    @property
    def has_a_loop(self) -> bool:
        computations = self.proto.computations
        return any(each.opcode == b"while" for part in computations for each in part.instructions)

    @cached_property
    def peak_bytes(self) -> int:
        return planned_bytes(self.memory)


class Executables:
    """The programs of one run. Any thread may add to them.

    Attributes:
        largest: The few with the largest memory plans, the largest first.
    """

    def __init__(self) -> None:
        self.largest: list[Executable] = []
        self._by_id: dict[ProgramId, Executable] = {}
        self._looked_for: set[ProgramId] = set()
        self._lock = threading.Lock()
        self._spare_numbers = itertools.count(_UNSEEN, -1)

    def add(self, program: Executable, *, is_cached: bool = False) -> None:
        """Adds a program. The profiler knows a cached one by its number in an earlier process."""
        with self._lock:
            number = next(self._spare_numbers) if is_cached else program.id.number
            self._by_id[ProgramId(program.id.name, number)] = program
            ranked = sorted([*self.largest, program], key=lambda each: -each.peak_bytes)
            self.largest = ranked[:_KEPT_PLANS]
            if len(self._by_id) > _MAX_PROGRAMS:
                older = list(self._by_id)[: _MAX_PROGRAMS // 2]
                del self._by_id[min(older, key=lambda each: self._by_id[each].seconds)]

    def find(self, name: str, program: ProgramId | None) -> tuple[Executable, Instruction] | None:
        """Finds an instruction in a program, or else in the latest one that has its name."""
        if program and program not in self._by_id:
            self._number_a_cached_program(program, name)
        if program and program not in self._by_id and program not in self._looked_for:
            self._add_earlier(program)
        if program and (known := self._by_id.get(program)):
            candidates = [known]
        else:
            with self._lock:
                latest = list(reversed(self._by_id.values()))
            # A TPU's trace numbers its programs in a way of its own.
            candidates = [each for each in latest if not program or each.id.name == program.name]
        for each in candidates[:_SEARCHED_PROGRAMS]:
            if instruction := each.module.by_name.get(name):
                return each, instruction
        return None

    def find_costliest(self, name: str) -> tuple[Executable, Instruction] | None:
        """Finds the instruction of this name that does the most work, in the latest programs."""
        with self._lock:
            programs = [*list(self._by_id.values())[: -_SEARCHED_PROGRAMS - 1 : -1], *self.largest]
        found = [
            (program, program.module.by_name[name])
            for program in programs
            if name in program.module.by_name
        ]
        return max(found, key=lambda pair: sum(map(work.weight, pair[1].parts)), default=None)

    def _number_a_cached_program(self, seen: ProgramId, instruction: str) -> None:
        """Gives a new number to the first cached program that fits. They run as they are loaded."""
        with self._lock:
            for key, program in self._by_id.items():
                is_unseen = key.number <= _UNSEEN and key.name == seen.name
                if is_unseen and instruction in program.module.by_name:
                    self._by_id[seen] = self._by_id.pop(key)
                    return

    def _add_earlier(self, wanted: ProgramId) -> None:
        """Looks for a program that was compiled before the run began."""
        if len(self._looked_for) < _MAX_PROGRAMS:
            self._looked_for.add(wanted)
            live = jax_internals.live_executables()
            named = (each for each in live if jax_internals.module_name(each) == wanted.name)
            programs = list(map(Executable.describe, named))
            for each in [each for each in programs if each.id == wanted] or programs[:1]:
                self.add(each)
