"""Runs the jax-cookbook command, for `python -m jax_cookbook`."""

from jax_cookbook.cli import main

main()
