"""Says which lines hold the memory at the peak of a compiled program's plan."""

from typing import Any

import jax

from jax_cookbook._spec.targets import Target
from jax_cookbook._xla import compilers, jax_internals, protos, work
from jax_cookbook._xla.buffers import Buffer, live_at_peak
from jax_cookbook._xla.modules import Instruction, Module
from jax_cookbook._xla.scratch import largest_scratch
from jax_cookbook.diagnosis.collectors.compiled import origins
from jax_cookbook.diagnosis.collectors.compiled.executables import Executable
from jax_cookbook.diagnosis.evidence.compiled import (
    Holding,
    HoldingKind,
    Plan,
    Site,
    Transform,
    Unplanned,
)


def plan_on(target: Target, lowering: Any) -> Plan:
    """Compiles a lowered program for a target, and reads its memory plan."""
    program, buffers = compile_for(target, lowering)
    return read_plan(program, arrays_at_peak(program, buffers))


def plan_of(program: Executable) -> Plan:
    """Reads the memory plan of a program for this machine."""
    return with_unplanned(read_plan(program, arrays_at_peak(program)), program)


def compile_for(target: Target, lowering: Any) -> tuple[Executable, bytes]:
    """Compiles a lowered program. Also returns its buffer assignment, if it does not carry that."""
    compiled, dump = compilers.compile_with_buffers(target, lowering)
    if dump is None:
        return Executable.describe(jax_internals.executable_of(compiled)), b""
    module = protos.parse("HloModule", dump.hlo_module)
    return Executable(module, None, compiled.memory_analysis()), dump.buffer_assignment


def arrays_at_peak(program: Executable, buffers: bytes = b"") -> list[list[Buffer]]:
    """Returns what `live_at_peak` does, which is nothing if the compiler lists no buffers."""
    buffers = buffers or program.memory.serialized_buffer_assignment_proto
    return live_at_peak(program.module, protos.parse("BufferAssignment", buffers))


def read_plan(program: Executable, arrays: list[list[Buffer]]) -> Plan:
    softmax_sizes = _softmax_sizes(program.module)
    holdings = (_holding(values, softmax_sizes) for values in arrays)
    return Plan(
        program.name,
        program.caller,
        program.peak_bytes,
        program.memory.argument_size_in_bytes,
        program.memory.output_size_in_bytes,
        tuple(sorted(holdings, key=lambda holding: -holding.bytes)),
    )


def with_unplanned(plan: Plan, program: Executable) -> Plan:
    """Adds what a CPU's kernels allocate for themselves."""
    if jax.default_backend() != "cpu" or not (scratch := largest_scratch(program.module)):
        return plan
    site = origins.site_of(scratch.instruction)
    return plan._replace(unplanned=Unplanned(scratch.kind, site, scratch.bytes))


def _holding(values: list[Buffer], softmax_sizes: set[int]) -> Holding:
    """Describes one place in memory, from the values that it holds in turn."""
    first = values[0]
    size = max(each.bytes for each in values)
    if first.is_argument:
        name = first.instruction.argument_name
        return Holding("argument", origins.site_of(first.instruction), str(first.type), size, name)
    is_output = any(each.is_output for each in values)
    if is_output and len(values) == 1 and (argument := _copied_argument(first.instruction)):
        site = origins.site_of(argument)
        return Holding("output", site, str(first.type), size, argument.argument_name)
    for each in values:
        if stacked := _stacked(each):
            return stacked
    origin = origins.origin_of(_first_of_its_size(_writer(first), first))
    transform, cause = _transform(origin, first, softmax_sizes)
    return Holding(
        "output" if is_output else "intermediate",
        origins.site_of(origin),
        str(first.type),
        size,
        transform=transform,
        cause=cause,
        is_for_gradient="jvp(" in origin.op_name,
    )


def _copied_argument(writer: Instruction) -> Instruction | None:
    """Returns the argument that a kernel only copies, as it must to return it without donation."""
    if len(writer.operands) != 1 or {part.opcode for part in writer.parts} - {"parameter"} != {
        "copy"
    }:
        return None
    (given,) = writer.operands
    return given if given.opcode == "parameter" and given.caller is None else None


def _writer(buffer: Buffer) -> Instruction:
    """Returns the instruction that computes a buffer: for a loop's result, one in its body."""
    if buffer.index and (loop := _as_loop(buffer.instruction)):
        return _carried(loop, buffer.index[0]) or loop
    return buffer.instruction


def _first_of_its_size(writer: Instruction, buffer: Buffer) -> Instruction:
    """Returns the part of a fusion at which the data grow to a buffer's size, such as a matmul."""
    parts = (each for each in writer.parts if each.largest.size == buffer.type.size)
    made = [each for each in parts if each.opcode not in ("broadcast", "constant") and each.stack]
    is_grown = all(each.largest.size < buffer.type.size for each in writer.operands)
    return made[0] if made and is_grown else writer


def _as_loop(instruction: Instruction) -> Instruction | None:
    """Returns a `while`, or the one in the call that XLA makes to compile a loop as one kernel."""
    if instruction.opcode == "call":
        instruction = instruction.called[0].root
    return instruction if instruction.opcode == "while" else None


def _carried(loop: Instruction, position: int) -> Instruction | None:
    """Returns the instruction that gives one element of a loop's state its next value."""
    root = loop.called[0].root
    return root.operands[position] if root.opcode == "tuple" else None


def _loop_that_carries(buffer: Buffer) -> tuple[Instruction, int] | None:
    """Finds the loop whose state a buffer is about to be, and its position in that state."""
    for state in buffer.instruction.users:
        for user in state.users if state.opcode == "tuple" else ():
            if loop := _as_loop(user):
                return loop, state.operands.index(buffer.instruction)
    return None


def _stacked(buffer: Buffer) -> Holding | None:
    """Describes a buffer that a scan fills with one entry for each step, if it is one."""
    if not (found := _loop_that_carries(buffer)):
        return None
    loop, position = found
    update = _carried(loop, position)
    if update is None or not buffer.type.shape:
        return None
    write = next((each for each in update.parts if each.opcode == "dynamic-update-slice"), None)
    # The user's own writes to the state are made on a line in the loop's body.
    if write is None or (scan := origins.site_of(loop)) != origins.site_of(write):
        return None
    if work.elements_written(write) * buffer.type.shape[0] != buffer.type.size:
        return None
    is_for_gradient = "jvp(" in loop.op_name
    kind: HoldingKind = "residual" if is_for_gradient else "stacked output"
    return Holding(
        kind,
        scan,
        str(buffer.type),
        buffer.bytes,
        steps=buffer.type.shape[0],
        cause=scan,
        is_for_gradient=is_for_gradient,
    )


def _transform(
    origin: Instruction, buffer: Buffer, softmax_sizes: set[int]
) -> tuple[Transform, Site | None]:
    """Says what multiplies an array's size, and on which line if that is another than its own."""
    if jacobian := origins.jacobian_around(origin):
        return jacobian
    if "vmap(" in origin.op_name:
        return "vmap", None
    shape = buffer.type.shape
    is_square = len(shape) >= 3 and shape[-1] == shape[-2]
    return ("attention" if is_square and buffer.type.size in softmax_sizes else ""), None


def _softmax_sizes(module: Module) -> set[int]:
    """Returns the sizes at which a program both takes a maximum and exponentiates."""
    instructions = module.by_name.values()
    exponentiated = {each.largest.size for each in instructions if each.opcode == "exponential"}
    return exponentiated & {
        each.operands[0].largest.size
        for each in instructions
        if each.opcode in ("reduce", "reduce-window") and each.called[0].root.opcode == "maximum"
    }
