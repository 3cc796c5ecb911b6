"""Vertical learning: parties with different columns about the same people build one model.

`specs` has what every such job is told, `designs` what the policy makes of it, and `cohorts` the
aligned rows. `binning` and `encodings` turn columns into bins and into numbers. `quoting` words the
terms, `tallies` and `metrics` measure held-out scores, and `reports` shows them. A model's kind
extends `models.JointModel`, and the `predict` kind then serves it.
"""
