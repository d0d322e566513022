"""Implements the doctor, which watches a running program and names the lines that make it slow."""
