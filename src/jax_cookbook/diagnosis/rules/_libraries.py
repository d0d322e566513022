"""Says how to jit a call, and how to stop it recompiling, in the terms of its library."""

from jax_cookbook.diagnosis.evidence.host import CallToJit, LibraryCall

_TITLES = {
    "blackjax": "BlackJAX",
    "diffrax": "Diffrax",
    "flax": "Flax",
    "flax.linen": "Flax",
    "flax.nnx": "Flax NNX",
    "networkx": "NetworkX",
    "numpy": "NumPy",
    "numpyro": "NumPyro",
    "pandas": "pandas",
    "scipy": "SciPy",
    "sklearn": "scikit-learn",
}
# These are written for NumPy arrays, and cannot be traced.
_HOST_LIBRARIES = {
    *("arviz", "matplotlib", "networkx", "numpy", "pandas", "scipy", "seaborn", "sklearn")
}
_JITS = {"diffrax": "eqx.filter_jit", "equinox": "eqx.filter_jit", "flax.nnx": "nnx.jit"}
_INITIALIZERS = {
    "equinox": "Build the model in a function under `eqx.filter_jit`.",
    "flax.linen": "Call `jax.jit(model.init)` instead.",
    "flax.nnx": "Build the model and its optimizer in a function under `nnx.jit`.",
    "optax": "Call `jax.jit(optimizer.init)` instead.",
}
_WHOLE_FIT = "a function that does the whole fit, with `progress_bar=False`"
_FITS = ("MCMC.run", "MCMC.warmup", "SVI.run")


def title(package: str) -> str:
    return _TITLES.get(package, package.capitalize())


def is_numpyro_fit(library: LibraryCall) -> bool:
    return library.package == "numpyro" and library.function in _FITS


def is_for_the_host(library: LibraryCall) -> bool:
    return library.package in _HOST_LIBRARIES


def how_to_jit(call: CallToJit) -> str:
    """Returns the advice for a call whose operations run outside jit."""
    package, function = call.library
    if is_numpyro_fit(call.library):
        return (
            "NumPyro runs your model outside jit to initialize it, and you cannot jit that step "
            f"alone. Jit {_WHOLE_FIT}. The fit's loop must still be compiled."
        )
    if call.library == ("numpyro", "SVI.init"):
        return (
            "NumPyro runs your model outside jit to initialize it. Jit a function that makes this "
            "call and runs the updates."
        )
    if is_for_the_host(call.library):
        return (
            f"{title(package)} cannot be jitted, and runs a JAX operation for each thing that it "
            "does with a JAX array. Convert its arguments with `jax.device_get` first."
        )
    if call.is_setup:
        return _INITIALIZERS.get(package, "Create the parameters in one jitted function.")
    if function == "Module.apply":
        return "Create `jax.jit(model.apply)` once, and call that instead."
    if package == "optax":
        return "Move the optimizer's update into the jitted step."
    if not call.callee:
        return "Move it into a jitted function with the lines around it, or use NumPy."
    advice = f"Put this call under `{_JITS.get(package, 'jax.jit')}`, which you create once."
    if call.is_model and not package:  # such a model calls the user's method directly
        for name in call.frameworks:
            advice += f" If it involves a model from {title(name)}, use `{_JITS[name]}`."
    return advice


def why_a_library_recompiles(library: LibraryCall) -> tuple[str, str]:
    """Returns the recipe and the advice for a function that a library jits for itself."""
    if library.package == "numpyro" and library.function.startswith("MCMC."):
        return "mcmc-chains", (
            "NumPyro compiles the model's arguments into its sampler. For new data of the same "
            "shape, reuse one `MCMC` object with `jit_model_args=True`. Without a progress bar, it "
            f"also compiles for each chain of each run, so jit {_WHOLE_FIT}."
        )
    if is_numpyro_fit(library):
        return "mcmc-chains", (
            f"NumPyro builds a new loop for each run. Jit {_WHOLE_FIT}, and pass it the data."
        )
    return "hoist-jit", (
        "Make the call inside a function that you jit once, and pass it what changes as arrays. "
        "If the shapes change, pad them."
    )
