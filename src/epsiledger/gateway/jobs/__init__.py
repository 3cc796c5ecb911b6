"""Jobs at the gateway, which sees their terms and their traffic's size, and none of their rows.

submit → price → each owner approves → charge → run → release with a report

`drafts.py` prices, `decisions.py` has what people do, and `queue.py` calls the agents. `relay.py`
lets each into its job's room, `rooms.py`, which writes through `leases.py`. `runs.py` charges and
releases, for rooms and for `elsewhere.py`.
"""
