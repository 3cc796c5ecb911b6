"""What drafts and advice assume of a budget, before they know how many people it covers."""

# Small enough for ten million people. Any smaller, and sampling would earn training nothing.
USUAL_DELTA = 1e-8
