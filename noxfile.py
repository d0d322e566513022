"""The project's jobs. Each runs in an environment of its own, on the Python that runs nox."""

import sys

import nox

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["lint", "tests"]
nox.options.reuse_venv = "yes"
# The Python version decides the JAX version, so environments are not shared between them.
nox.options.envdir = f".nox/{sys.version_info.major}.{sys.version_info.minor}"


def install(session: nox.Session, *groups: str) -> None:
    tools = nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), *groups)
    session.install("--constraint", "constraints.txt", "--editable", ".", *tools)


def run_harness(session: nox.Session, module: str, *args: str) -> None:
    env = {"COOKBOOK_CHECK_COMMAND": "nox -s recipes --"}
    # After Ctrl-C, nox would kill the harness before it had saved the results so far.
    session.run("python", "-m", module, *args, env=env, interrupt_timeout=15)


@nox.session
def recipes(session: nox.Session) -> None:
    """Check the claims on this machine. Arguments go to `jax-cookbook check`."""
    install(session)
    run_harness(session, "jax_cookbook", "check", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments go to pytest."""
    install(session, "test")
    session.run("pytest", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style and types."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")


@nox.session
def docs(session: nox.Session) -> None:
    """Check the claims, then build site/. With `-- serve`, measure what changed and preview."""
    serving = session.posargs[:1] == ["serve"]
    install(session, "docs")
    run_harness(session, "jax_cookbook.site", *(["--changed"] if serving else []))
    arguments = session.posargs if serving else ["build", *session.posargs]
    # A preview rebuilds on every save, and the notebooks take minutes.
    env = {"NO_MKDOCS_2_WARNING": "1", "COOKBOOK_RUN_NOTEBOOKS": str(not serving).lower()}
    session.run("mkdocs", *arguments, env=env)


@nox.session
def calibrate(session: nox.Session) -> None:
    """Measure how often the harness is wrong. Takes up to 30 minutes, on an idle machine."""
    install(session, "calibrate")
    session.run("python", "-m", "benchmarks.calibration", *session.posargs)
