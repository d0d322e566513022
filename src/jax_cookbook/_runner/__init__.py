"""Checks recipes: starts worker processes, schedules them, and prints the outcome."""
