"""Finds the buffers that are live at the peak of a compiled program's memory plan.

XLA's buffer assignment gives each value's place in memory, but not its lifetime. That is worked
out here, from the schedule.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from jax_cookbook._xla.modules import (
    CONTROL_FLOW,
    VIEWS,
    ArrayType,
    Computation,
    Instruction,
    Module,
)

Index = tuple[int, ...]


@dataclass(eq=False)
class Buffer:
    """One array in the plan.

    Attributes:
        instruction: The instruction that defines it.
        index: Its index in that instruction's result.
        place: Its allocation and offset. Values that are updated in place share one.
        start: The step of the schedule at which it is written.
        end: The last step that reads it.
        is_saved: At the peak, the forward pass is keeping it for the backward pass.
    """

    instruction: Instruction
    index: Index
    place: tuple[int, int]
    bytes: int
    is_argument: bool
    start: int = -1
    end: int = -1
    is_output: bool = False
    is_saved: bool = False

    @property
    def type(self) -> ArrayType:
        return self.instruction.arrays[self.index]


def planned_bytes(memory: Any) -> int:
    """Adds up the arguments, results and temporaries of a `memory_analysis()`.

    A donated argument counts once.
    """
    ends = memory.argument_size_in_bytes + memory.output_size_in_bytes
    return int(ends + memory.temp_size_in_bytes - memory.alias_size_in_bytes)


def live_at_peak(module: Module, assignment: Any) -> list[list[Buffer]]:
    """Returns each array that is live at the peak, as the values that overwrite it in turn.

    The arguments and the results have their memory throughout. So the peak is that of the other
    arrays, without those that only borrow the place of a result.
    """
    buffers = _read(module, assignment)
    schedule = _Schedule(buffers)
    for output in schedule.run(module.entry).values():
        output.is_output = True
    for buffer in buffers:
        if buffer.is_argument:
            buffer.start, buffer.end = 0, schedule.step
    scheduled = sorted((each for each in buffers if each.start >= 0), key=lambda each: each.start)
    reserved = {buffer.place[0] for buffer in scheduled if buffer.is_argument or buffer.is_output}
    temporaries = [buffer for buffer in scheduled if buffer.place[0] not in reserved]
    step = _peak_step(temporaries)
    for buffer in schedule.read_backward.intersection(temporaries):
        is_forward = "jvp(" in buffer.instruction.op_name and not buffer.instruction.is_backward
        buffer.is_saved = is_forward and buffer.end >= step

    def is_live(buffer: Buffer) -> bool:
        if buffer.place[0] in reserved:
            return buffer.is_argument or buffer.is_output
        return buffer.start <= step <= buffer.end

    return [chain for chain in _chains(scheduled) if any(map(is_live, chain))]


def _chains(buffers: list[Buffer]) -> list[list[Buffer]]:
    """Groups the values that are computed in place, each from the one before."""
    chains: list[list[Buffer]] = []
    latest: dict[tuple[int, int], tuple[list[Buffer], int]] = {}
    for buffer in buffers:
        chain, end = latest.get(buffer.place, ([], -1))
        if buffer.start > end:
            chains.append(chain := [])
        chain.append(buffer)
        latest[buffer.place] = (chain, max(end, buffer.end))
    return chains


def _read(module: Module, assignment: Any) -> list[Buffer]:
    instructions = {each.proto.id: each for each in module.by_name.values()}
    locations = {each.id: each.defined_at for each in assignment.logical_buffers}
    buffers = []
    for allocation in assignment.buffer_allocations:
        if allocation.is_thread_local or allocation.is_constant:
            continue
        for assigned in allocation.assigned:
            location = locations[assigned.logical_buffer_id]
            instruction, index = instructions[location.instruction_id], tuple(location.shape_index)
            if index in instruction.arrays:  # and not the table of a tuple
                is_argument = instruction.opcode == "parameter" and instruction.caller is None
                place = (allocation.index, assigned.offset)
                buffers.append(Buffer(instruction, index, place, assigned.size, is_argument))
    return buffers


class _Schedule:
    """Walks through a program in order, and sets each buffer's `start` and `end`."""

    def __init__(self, buffers: list[Buffer]) -> None:
        self.step = 0
        self.read_backward: set[Buffer] = set()
        self._defined: defaultdict[Instruction, dict[Index, Buffer]] = defaultdict(dict)
        for buffer in buffers:
            self._defined[buffer.instruction][buffer.index] = buffer

    def run(self, computation: Computation) -> dict[Index, Buffer]:
        """Walks through one computation, and returns the buffers of its result."""
        held: dict[Instruction, dict[Index, Buffer]] = {}
        for instruction in computation.instructions:
            operands = [held[each] for each in instruction.operands]
            passed_on = self._pass_on(instruction, operands)
            self.step += 1
            for buffer in self._defined[instruction].values():
                buffer.start = buffer.end = self.step
            if instruction.opcode not in VIEWS:
                self._read(*operands)
                if any(part.is_backward for part in instruction.parts):
                    self.read_backward.update(*(value.values() for value in operands))
            held[instruction] = passed_on | self._defined[instruction]
        self._read(held[computation.root])
        return held[computation.root]

    def _pass_on(
        self, instruction: Instruction, operands: list[dict[Index, Buffer]]
    ) -> dict[Index, Buffer]:
        """Returns the earlier buffers in an instruction's result, and walks through its bodies."""
        if instruction.opcode in CONTROL_FLOW:
            results = [self.run(each) for each in instruction.called]
            return operands[0] if instruction.opcode == "while" else results[0]
        if instruction.opcode == "tuple":
            return {(i, *at): each for i, held in enumerate(operands) for at, each in held.items()}
        if instruction.opcode == "get-tuple-element":
            wanted = instruction.proto.tuple_index
            return {at[1:]: each for at, each in operands[0].items() if at[0] == wanted}
        return operands[0] if instruction.opcode in VIEWS else {}

    def _read(self, *values: dict[Index, Buffer]) -> None:
        for value in values:
            for buffer in value.values():
                buffer.end = self.step


def _peak_step(buffers: list[Buffer]) -> int:
    """Returns the step at which the most bytes are live. A shared place counts once."""
    changes = [(each.start, 1, each) for each in buffers]
    changes += [(each.end + 1, -1, each) for each in buffers]
    sizes: defaultdict[tuple[int, int], Counter[int]] = defaultdict(Counter)
    total = peak = peak_step = 0
    for step, change, buffer in sorted(changes, key=lambda each: each[:2]):
        held = sizes[buffer.place]
        total -= max(+held, default=0)
        held[buffer.bytes] += change
        total += max(+held, default=0)
        if total > peak:
            peak, peak_step = total, step
    return peak_step
