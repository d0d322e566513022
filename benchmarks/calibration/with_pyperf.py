"""The same comparison made with pyperf, at its defaults. As a script, it times one side."""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pyperf

from benchmarks.calibration.workloads import Workload, repeated, steps_for


@dataclass(frozen=True)
class PyperfResult:
    workload: str
    says: str
    seconds: float


def compare_with_pyperf(workload: Workload) -> PyperfResult:
    steps = steps_for(workload.seconds / workload.fewer)
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, f"{side}.json")) for side in ("baseline", "candidate")]
        for calls, file in zip((workload.more, workload.fewer), files, strict=True):
            _python("-m", __name__, str(steps), str(calls), "--quiet", "--output", file)
        report = _python("-m", "pyperf", "compare_to", *files)
    says = "not significant" if "not significant" in report else report.strip().rpartition(": ")[2]
    return PyperfResult(workload.name, says, time.perf_counter() - start)


def _python(*args: str) -> str:
    return subprocess.check_output([sys.executable, *args], text=True)


if __name__ == "__main__":
    runner = pyperf.Runner(
        program_args=("-m", "benchmarks.calibration.with_pyperf"),
        add_cmdline_args=lambda command, args: command.extend([str(args.steps), str(args.calls)]),
    )
    runner.argparser.add_argument("steps", type=int)
    runner.argparser.add_argument("calls", type=int)
    options = runner.parse_args()
    function = repeated(options.steps, options.calls)
    function().block_until_ready()
    runner.bench_func("workload", lambda: function().block_until_ready())
