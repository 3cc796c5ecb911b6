"""Algebra to SQL. Engines differ only in their templates."""
