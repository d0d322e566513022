"""Runs the case studies that are named, or both. Fails if one misses a goal."""

import subprocess
import sys

STUDIES = ("gpt2", "ode_fit")

if unknown := set(sys.argv[1:]) - set(STUDIES):
    sys.exit(f"error: no case study is called {min(unknown)!r}; use {' or '.join(STUDIES)}")
runs = [
    subprocess.run([sys.executable, "-m", f"{__package__}.{study}.study"], check=False)
    for study in sys.argv[1:] or STUDIES
]
sys.exit(any(run.returncode for run in runs))
