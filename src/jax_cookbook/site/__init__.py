"""Turns a results file into the Markdown and SVG that the pages include."""
