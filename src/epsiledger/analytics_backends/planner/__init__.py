"""Algebra to a private plan: which parts run in the source, and which on noisy values."""
