"""PostgreSQL's operators and functions, built from primitives that cannot fail."""
