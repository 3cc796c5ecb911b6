"""The typed expressions and relations that every pass reads and writes."""
