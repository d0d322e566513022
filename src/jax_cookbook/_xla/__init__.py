"""Reads what JAX and XLA produce: HLO text, and JAX's private frames."""
