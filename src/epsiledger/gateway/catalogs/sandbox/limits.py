"""What one catalog statement may use."""

SECONDS = 5.0
MEMORY_BYTES = 2**30  # of the whole worker process
ROWS = 100_000
REPLY_BYTES = 32 * 2**20
WORKERS = 4
WORKERS_FOR_ONE = 2  # user on one dataset, so that the others are never shut out
