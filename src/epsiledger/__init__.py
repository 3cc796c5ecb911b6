"""Differentially private SQL, charged to a durable ledger that refuses."""
