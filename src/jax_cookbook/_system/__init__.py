"""Describes the machine without JAX: its CPU cores and its accelerators."""
