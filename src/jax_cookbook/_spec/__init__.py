"""Defines what a recipe declares: variants, claims, metrics, sweeps and process settings."""
