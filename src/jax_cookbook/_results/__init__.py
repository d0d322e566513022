"""Defines the results file, and reads, writes, merges and compares such files."""
