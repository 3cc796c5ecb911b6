"""The advisor. It reads no served dataset and no served ledger.

Which route: `questions`, `routes` and `starters/`.
What it costs: `spending`, and the `traffic` of `workloads`, for which `sketches` asks the kinds.
Why a ledger: `attack`, which plays `guessing`'s game against a mechanism and against `arena`'s
gateway, and `plots`. `showing` runs it once for the console.
"""
