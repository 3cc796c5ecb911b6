"""The columns that several sections have."""

from epsiledger.gateway.reports.model import Column

NUMBER, TIME = Column("sequence", "No.", width=0.62), Column("time", "Time (UTC)", "time", 0.88)
USER, VIA = Column("user", "User"), Column("via", "Through", width=0.8)
DATASET, POPULATION = Column("dataset", "Dataset", width=0.8), Column("population", "Population")
QUERY, READS = Column("query", "Query", "code", 2.7), Column("reads", "Columns read", width=1.5)
TIMES, CHARGES = Column("count", "Times", "count", 0.55), Column("count", "Charges", "count", 0.7)
SUMMARY, KIND = Column("summary", "What happened", width=3), Column("kind", "Kind", "label", 1.1)
