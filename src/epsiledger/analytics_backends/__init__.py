"""From SQL to a private plan, and from a plan to noisy values.

binder      SQL text → typed relational algebra, with PostgreSQL's meaning
planner     labels each relation public, personal or released, and cuts out the releases
inference   what is known of each value without reading it: bounds and listed values
releases    for one release: its keys, its measures, the scan and the noise
reuse       which stored pieces answer a release, and what is left to buy
dialects    algebra → SQL that cannot fail, for each engine
sources     the engines that hold the rows
"""
