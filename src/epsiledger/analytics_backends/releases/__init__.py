"""One aggregate across people: its keys and measures, the scan that reads it, and its noise."""
