"""Defines the project's jobs. Each has its own environment, on the Python that runs nox."""

import json
import os
import platform
import runpy
import shutil
import sys
import tempfile
from contextlib import suppress
from datetime import date
from pathlib import Path

import nox

BUILDS = ("cpu", "cuda12", "cuda13", "tpu")
# Flax is pinned beside JAX, because each release of it supports only the latest few.
JAX_LINES = {
    "0.10": ("0.10.1", "0.12.8"),
    "0.11": ("0.11.2", "0.12.12"),
    "0.12": ("0.12.1", "0.12.12"),
}

# The tests whose outcome depends on the version of JAX or of Python.
VERSION_DEPENDENT = [
    "tests/book/test_examples.py",
    "tests/book/test_inputs.py",
    "tests/book/test_pasting.py",
    "tests/book/test_sharded_inputs.py",
    "tests/diagnosis",
    "tests/measure",
    "tests/runner/test_peers.py",
    "tests/scripts/test_launcher.py",
    "tests/scripts/test_release_faults.py",
    "tests/spec",
    "tests/xla",
]
# For tests whose files each have an expensive fixture.
BY_FILE = ("--numprocesses=2", "--dist=loadfile")
EVERYDAY = "not realtime and not recipe_code and not gpu_compiler"
TARGETS = {"gpu": ("h100:8", "a100:8"), "tpu": ("tpu-v5e:8", "tpu-v6e:8")}

accelerators = runpy.run_path(
    str(Path(__file__).parent / "src/jax_cookbook/_system/accelerators.py")
)


def choose_build() -> str:
    """Returns the build of JAX that COOKBOOK_JAX names, or else the one that fits the machine."""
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


def allows_long_paths() -> bool:
    """Tests whether a path may pass 260 characters, which on Windows is off by default."""
    if sys.platform != "win32":
        return True
    import winreg

    name = r"SYSTEM\CurrentControlSet\Control\FileSystem"
    with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, name) as key:
        return bool(winreg.QueryValueEx(key, "LongPathsEnabled")[0])
    return False


def package_with_libraries(session: nox.Session) -> list[str]:
    """Returns what to install: the package, and those of the recipes' libraries that can be.

    JAX is left out, because each session chooses its version.
    """
    extras = nox.project.load_toml("pyproject.toml")["project"]["optional-dependencies"]
    left_out = ["jax"]
    if not allows_long_paths():
        # Flax needs Orbax, which has paths of 238 characters. No folder is short enough for those.
        left_out += ["flax", "orbax"]
        session.warn(
            "Windows long paths are off, so the recipes that use Flax or Orbax are skipped. "
            "To turn them on, see https://pip.pypa.io/warnings/enable-long-paths"
        )
    return [".", *(name for name in extras["recipes"] if not name.startswith(tuple(left_out)))]


def install(session: nox.Session, *groups: str, build: str = "cpu", pinned: bool = True) -> None:
    """Installs the package, a build of JAX and some dependency groups."""
    # Every worker and many tests are new processes, which start several times faster with bytecode.
    session.env["PYTHONDONTWRITEBYTECODE"] = None
    pins = ["--constraint", "constraints.txt"] if pinned else []
    tools = nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), *groups)
    session.install(*pins, "--editable", *package_with_libraries(session), f"jax[{build}]", *tools)


def run_in_parallel(session: nox.Session, markers: str, *args: str) -> None:
    """Runs the tests that match an expression of markers, on up to four cores."""
    parallel = ("--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal")
    session.run("pytest", "-m", markers, *parallel, *args)


def run_harness(
    session: nox.Session, module: str, *args: str, python: str = "python", may_fail: bool = False
) -> None:
    """Runs one of the package's modules as a program, and lets it finish after Ctrl-C."""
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
    """Makes an environment that sees the user's packages and adds only the missing ones."""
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
    pinned = (*pip, "--constraint", folder / "pins.txt", "--editable")
    session.run(*pinned, ".")
    # If these need a newer JAX than the user's, the check skips their recipes and says why.
    session.run(*pinned, *package_with_libraries(session), success_codes=[0, 1])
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


def install_compiler(session: nox.Session, backend: str, *groups: str) -> None:
    """Installs the package with the compiler for a GPU or a TPU, and keeps JAX on the CPU."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        session.skip("the compilers are checked only on x86-64 Linux")
    session.env.update(JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1")
    install(session, *groups, build="tpu" if backend == "tpu" else "cpu")
    if backend == "gpu":  # a fifth of the size of jax[cuda12], which also has what runs programs
        session.install("-c", "constraints.txt", "jax-cuda12-plugin", "nvidia-cuda-nvcc-cu12")


@nox.session
@nox.parametrize("backend", list(TARGETS), ids=list(TARGETS))
def targets(session: nox.Session, backend: str) -> None:
    """Check the book with the GPU and TPU compilers, and record it. With arguments, only check."""
    install_compiler(session, backend)
    results = Path(session.create_tmp(), "results.json")
    for target in TARGETS[backend]:
        check = ("jax_cookbook", "check", "--large", "--target", target)
        if session.posargs:
            run_harness(session, *check, *session.posargs)
            continue
        results.unlink(missing_ok=True)
        run_harness(session, *check, "--json", str(results), may_fail=True)
        session.run("python", "-m", "jax_cookbook.site.record", results)
    if backend == "gpu" and not session.posargs:
        session.run("python", "-m", "jax_cookbook.site.gpu_listings")


@nox.session
def gpu_compiler(session: nox.Session) -> None:
    """Run the tests that need the GPU compiler, which include a check of a few recipes."""
    install_compiler(session, "gpu", "test")
    paths = ("tests/xla/test_compilers.py", "tests/planning")
    run_in_parallel(session, "gpu_compiler", *paths, *session.posargs)


@nox.session
@nox.parametrize("line", list(JAX_LINES), ids=list(JAX_LINES))
def versions(session: nox.Session, line: str) -> None:
    """Check the book on each JAX line, and record the runs. With arguments, only check."""
    if line != "0.10" and sys.version_info < (3, 12):
        session.error(f"JAX {line} needs Python 3.12 or later: run nox with one")
    jax, flax = JAX_LINES[line]
    session.install("--editable", ".[recipes]", f"jax[{BUILD}]=={jax}", f"flax=={flax}")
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
    install(session, build=BUILD, pinned=False)
    session.env["COOKBOOK_CHECK_COMMAND"] = "nox -s newest --"
    run_harness(session, "jax_cookbook", "check", *session.posargs)


@nox.session
def record(session: nox.Session) -> None:
    """Merge a results file into the recorded runs: nox -s record -- FILE.json [--replace]"""
    install(session)
    session.run("python", "-m", "jax_cookbook.site.record", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests, except those that have a session of their own. Arguments go to pytest."""
    install(session, "test")
    if session.posargs:
        session.run("pytest", "-m", EVERYDAY, *session.posargs)
    else:
        run_in_parallel(session, EVERYDAY)


@nox.session
def compat(session: nox.Session) -> None:
    """Run only the tests that depend on the version of Python or JAX. Use another Python."""
    install(session, "test")
    run_in_parallel(session, EVERYDAY, *VERSION_DEPENDENT, *session.posargs)


@nox.session(reuse_venv=False)
def internals(session: nox.Session) -> None:
    """Run the tests of JAX's internals, and of all that uses them, on the latest releases."""
    install(session, "test", pinned=False)
    run_in_parallel(session, EVERYDAY, *VERSION_DEPENDENT, *session.posargs)


@nox.session
def recipe_code(session: nox.Session) -> None:
    """Run each recipe's variants, and check that they make the calls that its page names."""
    install(session, "test")
    run_in_parallel(session, "recipe_code", *session.posargs)


@nox.session
def inputs(session: nox.Session) -> None:
    """Search at length for inputs on which a recipe is wrong. The seed changes every week."""
    install(session, "test")
    search = ("--rounds=48", f"--seed={date.today():%G%V}")
    run_in_parallel(session, EVERYDAY, "tests/book/test_inputs.py", *search, *session.posargs)


@nox.session
def realtime(session: nox.Session) -> None:
    """Test the doctor with its real sampler and clock. It needs an idle machine."""
    install(session, "test")
    session.run("pytest", "-m", "realtime", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types and imports, and the workflows if actionlint is installed."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-logo")
    if shutil.which("actionlint"):
        session.run("actionlint", external=True)
    else:
        session.warn("actionlint is not installed, so the workflows were not checked")


@nox.session
def docs(session: nox.Session) -> None:
    """Check the claims, then build site/. `--recorded` uses runs/ instead; `serve` previews."""
    arguments = [each for each in session.posargs if each != "--recorded"]
    serving = arguments[:1] == ["serve"]
    install(session, "docs", build=BUILD)
    if "--recorded" in session.posargs:
        run_harness(session, "jax_cookbook.site", "--recorded")
    else:
        run_harness(session, "jax_cookbook.site", *(["--changed"] if serving else []))
    if not serving:
        arguments.insert(0, "build")
    # A preview rebuilds on every save, and the notebooks take minutes.
    env = {"NO_MKDOCS_2_WARNING": "1", "COOKBOOK_RUN_NOTEBOOKS": str(not serving).lower()}
    session.run("mkdocs", *arguments, env=env)


@nox.session
def browser(session: nox.Session) -> None:
    """Test the built site in headless Chromium. Run `docs` first."""
    install(session, "browser")
    if not (shutil.which("chromium") or shutil.which("chromium-browser")):
        session.run("playwright", "install", "chromium")
    session.run("pytest", "tests/browser", "-m", "not zensical", *BY_FILE, *session.posargs)


@nox.session
def package(session: nox.Session) -> None:
    """Use the wheel, and run every downloadable example, in clean environments."""
    install(session, "package")
    with tempfile.TemporaryDirectory() as folder:  # outside the checkout
        parallel = ("--numprocesses=2", "--dist=loadgroup")
        session.run("pytest", "tests/package", f"--basetemp={folder}", *parallel, *session.posargs)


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


@nox.session
def memory_plans(session: nox.Session) -> None:
    """Compare memory plans and their notes with the real peak of a process. Needs Linux."""
    install(session)
    session.run("python", "-m", "benchmarks.memory_plans", *session.posargs)


@nox.session
def script_comparison(session: nox.Session) -> None:
    """Measure the verdicts of `compare` and hyperfine. Without arguments, record the examples."""
    install(session)
    session.run("python", "-m", "benchmarks.script_comparison", *session.posargs)
    if not session.posargs:
        session.run("python", "-m", "benchmarks.script_comparison.examples")


@nox.session
def known_faults(session: nox.Session) -> None:
    """Run the programs of JAX's known faults on every release. Needs Python 3.12 or later."""
    session.install("--constraint", "constraints.txt", "--editable", ".")
    session.run("python", "-m", "benchmarks.known_faults", *session.posargs)


@nox.session
def case_studies(session: nox.Session) -> None:
    """Run the case studies and record their results. Installs PyTorch, and downloads GPT-2."""
    install(session, "case-studies")
    session.run("python", "-m", "benchmarks.case_studies", *session.posargs)


@nox.session
def accuracy(session: nox.Session) -> None:
    """Measure how often the doctor and Scalene find the slowest line. Takes up to 25 minutes."""
    install(session, "accuracy")
    session.run("python", "-m", "benchmarks.doctor_accuracy", *session.posargs)
