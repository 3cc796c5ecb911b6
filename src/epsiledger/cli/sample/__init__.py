"""A synthetic clinic, for the demo, the tests and the benchmarks. Nobody in it is real."""
