"""Write a catalog statement anew for DuckDB, and give it PostgreSQL's names and types.

Of the analyst's text only quoted literals and numbers get through. Every name, operator and
function in the result is written here, so DuckDB's own functions and catalogs cannot be reached.
"""
