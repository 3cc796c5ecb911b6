from tests.support.gateways import policy_for

_EXACT_TEXT = {"mysql": "utf8mb4_0900_bin", "mariadb": "utf8mb4_nopad_bin"}


def edition_of(site):
    gateway = site.gateway
    return gateway.edition(gateway.caller("ana"), next(iter(gateway.stored.policy.datasets)))


def policy_on(server, schema, tables, options="", **settings):
    policy = policy_for("", tables)
    policy["datasets"]["data"] |= server.dataset(schema, options) | settings
    return policy


def compare_exactly(engine, server, schema, table, column):
    """A text id is refused under MySQL's default collations."""
    if collation := _EXACT_TEXT.get(engine):
        server.run(schema, f"ALTER TABLE {table} MODIFY {column} VARCHAR(9) COLLATE {collation}")
