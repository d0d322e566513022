"""The case studies, which each take a real program from a first draft to a fast version."""
