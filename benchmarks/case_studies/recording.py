"""Saves a study's figures and the doctor's reports, for its page to include."""

import subprocess
import sys
from pathlib import Path


def record(folder: Path, name: str, markdown: str) -> None:
    (folder / "results").mkdir(exist_ok=True)
    (folder / "results" / f"{name}.md").write_text(f"{markdown}\n", encoding="utf-8")
    print(markdown, end="\n\n", flush=True)


def record_doctor(folder: Path, script: str, step: str) -> None:
    """Runs the doctor on one step of a script, and saves its report."""
    command = [sys.executable, "-m", "jax_cookbook", "doctor", script, step]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        raise RuntimeError(f"{script} {step} failed under the doctor:\n{done.stderr}")
    report = done.stderr[done.stderr.rindex("jax-cookbook doctor:") :]
    record(folder, f"doctor.{step}", f"```text\n{report}```")
