"""Measures how often the harness is wrong, on workloads whose answer is known."""
