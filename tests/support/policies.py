"""Change a ledger's policy with no approval, as no door can."""

from epsiledger.ledger.policies import OWNER, SERVED, Authorship, append_version


def apply_policy(ledger, policy, places):
    with ledger.appending() as (session, head):
        by = Authorship(OWNER, SERVED)
        return append_version(session, head, policy, places, by, ledger.now())
