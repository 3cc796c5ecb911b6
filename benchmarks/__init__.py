"""Benchmarks. `make bench B=NAME` runs the module of that name."""
