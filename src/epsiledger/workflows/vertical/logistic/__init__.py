"""Logistic regression over several parties' columns, under Paillier.

To second order, the logistic loss depends on the rows only through the sums of products of their
columns. So one encrypted pass is enough, and nobody sees a training person's score.

    products    sums of products of one party's columns and another's
    moments     all those sums, with the noise and the argument for it
    solving     the weights that follow from them
    refining    further passes to the exact maximum of the likelihood
    scoring     each party's part, and the sum of their scores
    measuring   held-out people's counts by score, with no score shown
    settings    what a spec of such a model has
"""
