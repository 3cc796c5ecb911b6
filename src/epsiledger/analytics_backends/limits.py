"""Stated limits. None depends on private rows."""

SQL_BYTES = 1_000_000
SQL_TOKENS = 100_000
SQL_NESTING = 40  # parentheses
BINDING_STEPS = 50_000  # expressions and tables, with each use of a CTE counted again
TABLES = 1_000  # and subqueries in FROM, counted in the same way; and CTEs
JOINS = 250  # a subquery in an expression is one
COLUMNS = 1_664  # of a SELECT or a GROUP BY, as in PostgreSQL
EXPRESSION_DEPTH = 120
EXPRESSION_WEIGHT = 60_000
RELATION_DEPTH = 150
GROUPING_SETS = 32
RELEASES = 32
PERIODS = 400  # that one query reads, where a person's period is the unit
MEASURES = 64  # in one release

PUBLIC_KEYS = 50_000  # for one group key; one with more is selected privately
CELLS = 250_000  # rows of a release, and of an answer
ANSWER_VALUES = 5_000_000  # the ends of intervals included
ANSWER_TEXT_BYTES = 100_000_000
PUBLIC_TABLE_ROWS = 1_000_000
CROSSED_ROWS = 1_000_000_000  # public ones, read by an aggregate or a window
ROWS_SENT_TO_SOURCE = 50_000
JOINED_ROWS_A_PERSON = 1_000_000
STEPS_A_PERSON = 300_000_000  # their rows, times the operations and characters for each

BUILT_TEXT_CHARACTERS = 2_000
PATTERN_CHARACTERS = 500
PLANNING_SECONDS = 10
LOCAL_SECONDS = 20
LOCAL_MEMORY = "2GB"
