"""The project's jobs. Each runs in an environment of its own, on the Python that runs nox."""

import json
import os
import platform
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import nox

BUILDS = ("cpu", "cuda12", "cuda13", "tpu")
# Flax is pinned beside JAX, because each release of it supports only the latest few.
JAX_LINES = {
    "0.10": ("0.10.2", "0.12.8"),
    "0.11": ("0.11.2", "0.12.12"),
    "0.12": ("0.12.1", "0.12.12"),
}

accelerators = runpy.run_path(str(Path(__file__).parent / "src/jax_cookbook/accelerators.py"))


def choose_build() -> str:
    if chosen := os.environ.get("COOKBOOK_JAX"):
        if chosen not in BUILDS:
            print(f"error: COOKBOOK_JAX is {chosen!r}; use {', '.join(BUILDS)}", file=sys.stderr)
            sys.exit(2)
        return chosen
    found = accelerators["find_accelerator"]()
    return (found and found.build) or "cpu"


BUILD = choose_build()

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["lint", "tests"]
nox.options.reuse_venv = "yes"
# The Python version decides the JAX version, and a GPU's plugin cannot be switched off again.
nox.options.envdir = f".nox/{sys.version_info.major}.{sys.version_info.minor}-{BUILD}"


def install(session: nox.Session, *groups: str, build: str = "cpu") -> None:
    tools = nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), *groups)
    session.install("--constraint", "constraints.txt", "--editable", ".", f"jax[{build}]", *tools)


def run_harness(
    session: nox.Session, module: str, *args: str, python: str = "python", may_fail: bool = False
) -> None:
    session.run(
        python,
        "-m",
        module,
        *args,
        env={"COOKBOOK_CHECK_COMMAND": "nox -s recipes --", **session.env},
        external=python != "python",
        success_codes=[0, 1] if may_fail else [0],
        # After Ctrl-C, nox would kill the harness before it had saved the results so far.
        interrupt_timeout=15,
    )


def build_on_top_of(session: nox.Session, own_python: str) -> str:
    """An environment that sees all the reader's packages, and holds only those that they lack."""
    if not (python := shutil.which(own_python)):
        session.error(f"COOKBOOK_PYTHON is {own_python!r}, which is not a program")
    folder = Path(session.create_tmp()).resolve()
    session.env["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
    describe = (
        "import json, site, sys; from importlib.metadata import distributions as found; "
        "print(json.dumps([[p for p in sys.path if p.endswith('-packages')], "
        "[f'{d.name}=={d.version}' for d in found() if d.name in ('jax', 'jaxlib', 'numpy')]]))"
    )
    output = session.run(python, "-c", describe, external=True, silent=True, log=False)
    folders, pins = json.loads(str(output).splitlines()[-1])
    if not any(pin.startswith("jax==") for pin in pins):
        session.error(f"{python} has no JAX. Unset COOKBOOK_PYTHON to have one installed")
    session.run(python, "-m", "venv", "--clear", "--without-pip", folder / "env", external=True)
    links = "".join(f"import site; site.addsitedir({each!a})\n" for each in folders)
    (next((folder / "env").rglob("site-packages")) / "own.pth").write_text(links)
    (folder / "pins.txt").write_text("\n".join(pins))
    layered = str(folder / "env" / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
    pip = ("python", "-m", "pip", "--python", layered, "install", "--quiet")
    session.run(*pip, "--constraint", folder / "pins.txt", "--editable", ".")
    return layered


@nox.session
def recipes(session: nox.Session) -> None:
    """Check the claims on this machine. Arguments go to `jax-cookbook check`."""
    python = "python"
    if own_python := os.environ.get("COOKBOOK_PYTHON"):
        python = build_on_top_of(session, own_python)
    else:
        install(session, build=BUILD)
    run_harness(session, "jax_cookbook", "check", *session.posargs, python=python)


@nox.session
def tpu(session: nox.Session) -> None:
    """Check tpu-padding with the real TPU compiler, which needs no TPU. It installs about 1 GB."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        session.skip("the TPU compiler runs only on x86-64 Linux")
    install(session, build="tpu")
    if not accelerators["has_tpu"]():
        session.env.update(JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1")
    session.env["COOKBOOK_CHECK_COMMAND"] = "nox -s tpu --"
    session.run("python", "-c", "from importlib.metadata import version; version('libtpu')")
    run_harness(session, "jax_cookbook", "check", "tpu-padding", *session.posargs)


@nox.session
@nox.parametrize("line", list(JAX_LINES), ids=list(JAX_LINES))
def versions(session: nox.Session, line: str) -> None:
    """Check the book on each JAX line, and record the runs. With arguments, only check."""
    if line != "0.10" and sys.version_info < (3, 12):
        session.error(f"JAX {line} needs Python 3.12 or later: run nox with one")
    jax, flax = JAX_LINES[line]
    session.install("--editable", ".", f"jax[{BUILD}]=={jax}", f"flax=={flax}")
    session.env["COOKBOOK_CHECK_COMMAND"] = f"nox -s 'versions({line})' --"
    if session.posargs:
        run_harness(session, "jax_cookbook", "check", *session.posargs)
        return
    results = Path(session.create_tmp(), "results.json")
    results.unlink(missing_ok=True)
    run_harness(session, "jax_cookbook", "check", "--json", str(results), may_fail=True)
    session.run("python", "-m", "jax_cookbook.site.record", results)


@nox.session(reuse_venv=False)
def newest(session: nox.Session) -> None:
    """Check the claims on the latest releases of JAX and its libraries, with nothing pinned."""
    session.install("--editable", ".", f"jax[{BUILD}]")
    session.env["COOKBOOK_CHECK_COMMAND"] = "nox -s newest --"
    run_harness(session, "jax_cookbook", "check", *session.posargs)


@nox.session
def record(session: nox.Session) -> None:
    """Add a results file to the recorded runs: nox -s record -- FILE.json"""
    install(session)
    session.run("python", "-m", "jax_cookbook.site.record", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments go to pytest."""
    install(session, "test")
    if session.posargs:
        session.run("pytest", *session.posargs)
        return
    session.run("pytest", "-m", "not sampled", "--numprocesses=auto", "--maxprocesses=4")
    session.run("pytest", "-m", "sampled")


@nox.session
def lint(session: nox.Session) -> None:
    """Check style and types, and the workflows if actionlint is installed."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    if shutil.which("actionlint"):
        session.run("actionlint", external=True)
    else:
        session.warn("actionlint is not installed, so the workflows were not checked")


@nox.session
def docs(session: nox.Session) -> None:
    """Check the claims, then build site/. With `-- serve`, measure what changed and preview."""
    serving = session.posargs[:1] == ["serve"]
    install(session, "docs", build=BUILD)
    run_harness(session, "jax_cookbook.site", *(["--changed"] if serving else []))
    arguments = session.posargs if serving else ["build", *session.posargs]
    # A preview rebuilds on every save, and the notebooks take minutes.
    env = {"NO_MKDOCS_2_WARNING": "1", "COOKBOOK_RUN_NOTEBOOKS": str(not serving).lower()}
    session.run("mkdocs", *arguments, env=env)


@nox.session
def browser(session: nox.Session) -> None:
    """Test the built site in headless Chromium, and Zensical's build of it. Run `docs` first."""
    install(session, "browser")
    if not (shutil.which("chromium") or shutil.which("chromium-browser")):
        session.run("playwright", "install", "chromium")
    session.run("pytest", "tests/browser", *session.posargs)


@nox.session
def package(session: nox.Session) -> None:
    """Build the sdist and the wheel, and use clean installs of them from another folder."""
    install(session, "package")
    with tempfile.TemporaryDirectory() as folder:  # outside the checkout
        session.run("pytest", "tests/package", f"--basetemp={folder}", *session.posargs)


@nox.session
def calibrate(session: nox.Session) -> None:
    """Measure how often the harness is wrong. Takes up to 30 minutes, on an idle machine."""
    install(session, "calibrate")
    session.run("python", "-m", "benchmarks.calibration", *session.posargs)


@nox.session
def overhead(session: nox.Session) -> None:
    """Measure what the doctor costs a healthy loop, in time and in memory. Takes a few minutes."""
    install(session)
    session.run("python", "-m", "benchmarks.doctor_overhead", *session.posargs)
