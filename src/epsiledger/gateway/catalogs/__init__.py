"""pg_catalog, information_schema and the budget view, made from the policy alone."""
