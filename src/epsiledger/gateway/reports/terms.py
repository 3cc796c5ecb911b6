"""What holds of every population, under the headings of NIST SP 800-226's privacy pyramid."""

TERMS = {
    "Trust model": "For queries, central: the gateway, the source databases and whoever runs them "
    "are trusted with the rows. For jobs, distributed: each party keeps its rows, and is trusted "
    "to follow the protocol. Analysts are not trusted, and may pool all that they see.",
    "Query model": "Interactive. Each query or job, and its price, may be chosen after seeing "
    "earlier answers. It is charged before a row is read, never refunded, and refused past the "
    "limit.",
    "Algorithms and correctness": "Each person's contribution is clipped. A query's are summed "
    "exactly, and OpenDP samples Laplace or Gaussian noise from the system's secure source. A "
    "job's noise is added where it runs, and may come from epsiledger's own samplers on "
    "a cryptographic generator. Costs round up and limits round down. Free answers are computed "
    "from noisy values already paid for.",
    "Utility and bias": "Queries' answers carry 95% intervals. Small groups have the largest "
    "relative error, rare groups can be left out, and clipping understates the heaviest "
    "contributors.",
    "Side channels": "Prices, refusals and error texts do not depend on private rows. Response "
    "time is outside the guarantee.",
    "Security and access control": "Only users with a grant may query or submit a job, and each "
    "party's owner must approve a job. The guarantee does not cover a breach of the gateway, a "
    "party or a source, or any access to a source around them.",
    "Data collection exposure": "Outside the guarantee: the sources hold the rows as collected. "
    "The ledger holds the text of queries, noisy values, the results and files of jobs, which for "
    "a disclosure are exact, and, encrypted, the ids of people erased from the gateway's own "
    "datasets.",
}
