"""Turns evidence into findings. A rule is a pure function: it reads no clock and no program.

The pages in docs/doctor/rules/ give the reason for each threshold.
"""

from jax_cookbook.diagnosis.evidence import Evidence, Site
from jax_cookbook.diagnosis.report import Finding
from jax_cookbook.diagnosis.rules.branches import batched_conds
from jax_cookbook.diagnosis.rules.loops import callbacks_in_loops, loop_overheads
from jax_cookbook.diagnosis.rules.programs import captured_constants, unrolled_loops
from jax_cookbook.diagnosis.rules.recompiles import recompiles


def apply_rules(evidence: Evidence) -> list[Finding]:
    """Returns the findings of all rules: the costliest first, and those of unknown cost last."""
    findings = list(recompiles(evidence))
    # The Python time of a line that jits a new function belongs to its recompiling.
    explained = {
        Site(each.file, each.line) for each in findings if each.rule == "recompile-new-function"
    }
    findings += unrolled_loops(evidence)
    findings += captured_constants(evidence)
    findings += batched_conds(evidence)
    findings += loop_overheads(evidence, explained)
    findings += callbacks_in_loops(evidence)
    return sorted(findings, key=lambda each: -(each.seconds or 0))
