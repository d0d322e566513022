"""Greedy text generation with the pretrained GPT-2."""
