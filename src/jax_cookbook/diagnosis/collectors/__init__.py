"""Observes a running program and fills in an `Evidence` record. Nothing here reports a finding."""
