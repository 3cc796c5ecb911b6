"""Settings for every DuckDB that reads private rows."""

SETTINGS = """
    SET GLOBAL TimeZone = 'UTC';
    SET enable_progress_bar = false;
    -- Up to a million dense ids are then summed in an array, and not in a hash table.
    SET GLOBAL perfect_ht_threshold = 20;
    -- A scan says itself what it shares, and looking for more takes longer than it saves.
    SET GLOBAL disabled_optimizers = 'common_subplan'
"""
