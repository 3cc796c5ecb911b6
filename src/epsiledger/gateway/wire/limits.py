"""What clients of the wire may hold."""

from dataclasses import dataclass

STARTUP_BYTES = 10_000  # of each message before the client is authenticated
MESSAGE_BYTES = 4_000_000
PARAMETERS = 65_535  # the most that the protocol can count
NAME_CHARACTERS = 63  # of a savepoint; the rest is dropped, as in PostgreSQL
LOGINS_LOOKED_UP_AT_ONCE = 2

# For each connection:
PREPARED_STATEMENTS = 1_000
PORTALS = 100  # cursors are portals
SAVEPOINTS = 1_000
CUSTOM_SETTINGS = 100
SETTING_CHARACTERS = 1_000
HELD_BYTES = 32_000_000  # of SQL and parameters, in statements and again in portals
HELD_ROWS = 1_000_000  # in portals; no further one runs while there are more


@dataclass(frozen=True)
class ConnectionLimits:
    total: int = 200
    for_each_user: int = 50
    seconds_to_authenticate: float = 10.0
