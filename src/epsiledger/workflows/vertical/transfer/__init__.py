"""A model for parties without labels, from a few shared people (after Liu et al. 2020).

Liu et al. train the partner's network on two losses over the shared people: the label's, to second
order, and its distance from what the label holder's network has learned from all its own people.
With linear networks that meet at the score, their sum is least squares against a blend of the label
and the label holder's prediction. So it takes one encrypted pass.

`teaching` makes the label holder's own model, and `lessons` is the protocol.
"""
