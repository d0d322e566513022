"""Reads an optimized HLO module into a graph of instructions, with their Python stacks."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# These run other instructions, each of which has a profiler event and buffers of its own.
CONTROL_FLOW = {"call", "conditional", "while"}
# These only pass a buffer on.
VIEWS = {"bitcast", "get-tuple-element", "opt-barrier", "tuple"}
COLLECTIVES = ("all-gather", "all-reduce", "all-to-all", "collective-permute", "reduce-scatter")

# XLA's PrimitiveType: the name and size of each. Those not listed have at most 8 bits.
_TYPES = {
    **{1: ("bool", 1), 2: ("i8", 1), 3: ("i16", 2), 4: ("i32", 4), 5: ("i64", 8)},
    **{6: ("u8", 1), 7: ("u16", 2), 8: ("u32", 4), 9: ("u64", 8), 10: ("f16", 2)},
    **{11: ("f32", 4), 12: ("f64", 8), 15: ("c64", 8), 16: ("bf16", 2), 18: ("c128", 16)},
    17: ("token", 0),
}
_TUPLE = 13
_TRIP_COUNT = re.compile(rb'"known_trip_count":\s*\{"n":\s*"?(\d+)')


class Frame(NamedTuple):
    """One Python frame of the stack that made an instruction."""

    file: str
    line: int
    function: str


class ArrayType(NamedTuple):
    """The type of one array."""

    dtype: str
    shape: tuple[int, ...]
    itemsize: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * self.itemsize

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


@dataclass(eq=False, repr=False)
class Instruction:
    """One HLO instruction.

    Attributes:
        arrays: The arrays of the result, by their index in its tuple.
        op_name: JAX's path to the operation, such as "jit(f)/transpose(jvp())/mul".
        stack: The frames outside JAX that made it, from the inside out. XLA's own have none.
        called: The computations that it runs: a fusion's, or a loop's body and condition.
        caller: The instruction that runs the computation which this one is in.
        proto: The message that it was read from.
    """

    name: str
    opcode: str
    arrays: dict[tuple[int, ...], ArrayType]
    op_name: str
    stack: tuple[Frame, ...]
    proto: Any
    operands: list[Instruction] = field(default_factory=list)
    users: list[Instruction] = field(default_factory=list)
    called: list[Computation] = field(default_factory=list)
    caller: Instruction | None = None

    @property
    def largest(self) -> ArrayType:
        """The largest array of the result."""
        return max(self.arrays.values(), key=lambda each: each.bytes, default=ArrayType("", (), 0))

    @property
    def parts(self) -> list[Instruction]:
        """The instructions in a fusion, or else this one alone."""
        if self.opcode != "fusion":
            return [self]
        return [part for each in self.called[0].instructions for part in each.parts]

    @property
    def is_library_fusion(self) -> bool:
        """Whether XLA's CPU backend hands this fusion to YNNPACK, which has its own allocator."""
        return self.opcode == "fusion" and b"__ynn_fusion" in self.proto.backend_config

    @property
    def loop(self) -> Instruction | None:
        """The innermost `while` around the instruction."""
        return next((each for each in self.callers() if each.opcode == "while"), None)

    @property
    def trip_count(self) -> int | None:
        """The number of steps of a `while`, if the compiler knows it."""
        found = _TRIP_COUNT.search(self.proto.backend_config)
        return int(found[1]) if found else None

    @property
    def argument_name(self) -> str:
        """The name of a program's parameter in Python, such as "params['w']"."""
        return self.op_name.replace("\\'", "'")

    @property
    def target(self) -> str:
        """The function that a `custom-call` calls."""
        return text(self.proto.custom_call_target)

    @property
    def is_backward(self) -> bool:
        return "transpose(" in self.op_name

    def callers(self) -> Iterator[Instruction]:
        """Yields the instructions that this one is nested in, from the inside out."""
        caller = self.caller
        while caller:
            yield caller
            caller = caller.caller


@dataclass(eq=False, repr=False)
class Computation:
    """Instructions in the order of the compiler's schedule, and the one that gives the result."""

    instructions: list[Instruction]
    root: Instruction


class Module:
    """A compiled program.

    Attributes:
        entry: The computation that a call runs.
        by_name: Every instruction, by the name that the profiler gives it.
        donated: The numbers of the parameters whose memory a result reuses.
        stacks: Every stack that JAX recorded, also for instructions that XLA has replaced.
    """

    def __init__(self, proto: Any) -> None:
        self.by_name: dict[str, Instruction] = {}
        self.donated = {each.parameter_number for each in proto.input_output_alias.entries}
        stacks = _stacks(proto.stack_frame_index)
        schedules = {each.key: each.value.instruction_ids for each in proto.schedule.sequences}
        computations: dict[int, Computation] = {}
        for each in proto.computations:  # a computation comes before those that call it
            computations[each.id] = self._read(each, schedules.get(each.id), stacks, computations)
        self.entry = computations[proto.entry_computation_id]
        self.stacks = stacks

    def operations(self) -> Iterator[tuple[str, int]]:
        """Yields the opcode of each instruction, and the bytes of its result.

        An asynchronous pair counts once, as its "done", whose type is that of the result alone.
        """
        for each in self.by_name.values():
            if not each.opcode.endswith("-start"):
                size = sum(array.bytes for array in each.arrays.values())
                yield each.opcode.removesuffix("-done"), size

    def _read(
        self,
        proto: Any,
        schedule: list[int] | None,
        stacks: list[tuple[Frame, ...]],
        computations: dict[int, Computation],
    ) -> Computation:
        by_id: dict[int, Instruction] = {}
        for each in proto.instructions:
            by_id[_local(each.id)] = instruction = Instruction(
                text(each.name),
                text(each.opcode),
                dict(_arrays(each.shape)),
                text(each.metadata.op_name),
                stacks[each.metadata.stack_frame_id] if len(stacks) > 1 else (),
                each,
                operands=[by_id[_local(operand)] for operand in each.operand_ids],
                called=[computations[called] for called in each.called_computation_ids],
            )
            self.by_name[instruction.name] = instruction
            for operand in instruction.operands:
                operand.users.append(instruction)
            for computation in instruction.called:
                for inner in computation.instructions:
                    inner.caller = instruction
        ordered = [by_id[_local(each)] for each in schedule] if schedule else list(by_id.values())
        return Computation(ordered, by_id[_local(proto.root_id)])


def text(field: bytes) -> str:
    """Decodes a string field."""
    return field.decode(errors="replace")


def _local(instruction_id: int) -> int:
    """Drops the computation's id, which some references have in their upper half."""
    return instruction_id & 0xFFFFFFFF


def _arrays(shape: Any, index: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], ArrayType]]:
    if shape.element_type == _TUPLE:
        for position, element in enumerate(shape.tuple_shapes):
            yield from _arrays(element, (*index, position))
    else:
        dtype, itemsize = _TYPES.get(shape.element_type, ("8-bit", 1))
        yield index, ArrayType(dtype, tuple(shape.dimensions), itemsize)


def _stacks(index: Any) -> list[tuple[Frame, ...]]:
    """Returns the stack for each `stack_frame_id`. Ids count from 1, and 0 means none."""
    files = list(map(text, index.file_names))
    functions = list(map(text, index.function_names))
    frames = [
        Frame(files[each.file_name_id - 1], each.line, functions[each.function_name_id - 1])
        for each in index.file_locations
    ]
    stacks: list[tuple[Frame, ...]] = [()]
    for each in index.stack_frames:
        frame, outer = frames[each.file_location_id - 1], stacks[each.parent_frame_id]
        # JAX repeats a frame for each transformation or nested jit that it passes through.
        stacks.append(outer if outer[:1] == (frame,) else (frame, *outer))
    return stacks
