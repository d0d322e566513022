"""Turns samples into confidence intervals and verdicts, with pure functions."""
