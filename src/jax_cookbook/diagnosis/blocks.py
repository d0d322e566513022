"""The doctor for a block of code, in a notebook or a test."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from jax_cookbook.diagnosis.recompiles import describe
from jax_cookbook.diagnosis.report import Report, mention
from jax_cookbook.diagnosis.watch import Watch
from jax_cookbook.errors import Recompiled


@contextmanager
def doctor(*, quiet: bool = False) -> Iterator[Report]:
    """Watches a block, and then reports on standard error what made it slow.

    Args:
        quiet: Prints nothing. The report is still filled in.

    Yields:
        The report, which is empty until the block ends, whether or not it raises.
    """
    report, watch = Report(), Watch()
    watch.attach()
    try:
        yield report
    finally:
        watch.finish(report)
        if not quiet:
            print(report, file=sys.stderr)


@contextmanager
def no_recompiles(*, allow_first: bool = False) -> Iterator[None]:
    """Fails a test if anything compiles in the block. No threshold applies.

    Args:
        allow_first: Lets each function compile once, for a block with no warm-up before it.

    Raises:
        Recompiled: An `AssertionError` that names the function, the line and, for a function
            that compiled twice in the block, what changed.
    """
    watch = Watch()
    watch.attach(sample=False)
    try:
        yield
    finally:
        watch.finish(Report())
    if watch.faults or watch.compiles is None:
        raise RuntimeError(f"compilations could not be watched: {', '.join(watch.faults)}")
    findings = [
        describe(history, repeats)
        for history in watch.compiles.recompiles.histories.values()
        for repeats in history.repeats.values()
    ]
    problems = [f"{each.file}:{each.line}: {each.message} See {each.recipe}." for each in findings]
    if not (problems or allow_first):
        problems = [
            (f"{mention(site)}: " if site else "") + f"`{name}` compiled"
            for name, site in watch.compiles.compiled
        ]
        hint = "If that is a first call, warm up before the block, or pass allow_first=True."
        problems += [hint] * bool(problems)
    if problems:
        raise Recompiled("\n".join(problems))
