"""What one catalog statement may use."""

SECONDS = 5.0
MEMORY_BYTES = 2**30  # of the whole worker process
ROWS = 100_000
REPLY_BYTES = 32 * 2**20
WORKERS = 4
