"""Run translated statements where they can do no harm."""
