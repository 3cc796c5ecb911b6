"""Noise, costs and composition. Nothing here does I/O, and nothing else imports OpenDP."""
