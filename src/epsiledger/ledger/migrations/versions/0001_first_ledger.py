"""The first ledger."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_APPEND_ONLY = ("entry", "event", "policy_version")


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [
        sa.Column(name, kind, nullable=False, autoincrement=False) for name, kind in types.items()
    ]


def _optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in types.items()]


def upgrade() -> None:
    head = op.create_table(
        "head",
        *_required(id=sa.Integer, sequence=sa.BigInteger, hash=sa.String),
        *_required(policy_version=sa.Integer, event_sequence=sa.BigInteger, event_hash=sa.String),
        sa.PrimaryKeyConstraint("id"),
    )
    empty = {"sequence": 0, "hash": "0" * 64, "event_sequence": 0, "event_hash": "0" * 64}
    op.bulk_insert(head, [{"id": 1, "policy_version": 0, **empty}])
    op.create_table(
        "policy_version",
        *_required(version=sa.Integer, applied_at=sa.DateTime, document=sa.JSON),
        *_required(lineage=sa.JSON, author=sa.String, reason=sa.String, digest=sa.String),
        *_required(salt=sa.String),
        sa.Column("approver", sa.String),
        sa.PrimaryKeyConstraint("version"),
    )
    op.create_table(
        "entry",
        *_required(sequence=sa.BigInteger, id=sa.String, created_at=sa.DateTime, user=sa.String),
        sa.Column("team", sa.String),
        sa.Column("via", sa.String),
        *_required(dataset=sa.String, population=sa.String, query=sa.String, reads=sa.JSON),
        *_required(plan_digest=sa.String, mechanism=sa.String, epsilon=sa.Float, delta=sa.Float),
        *_required(selects_keys=sa.Boolean, cost=sa.Text, accounting=sa.String),
        sa.Column("first_period", sa.Date),
        sa.Column("last_period", sa.Date),
        *_optional(curve=sa.JSON, job=sa.String),
        *_required(repeats=sa.Boolean),
        *_required(policy_version=sa.Integer, policy_digest=sa.String),
        *_required(previous_hash=sa.String, hash=sa.String),
        sa.PrimaryKeyConstraint("sequence"),
        sa.UniqueConstraint("id"),
    )
    op.create_index("entry_by_population", "entry", ["population", "sequence"])
    op.create_index("entry_by_user", "entry", ["user", "sequence"])
    op.create_index("entry_by_time", "entry", ["created_at"])
    op.create_table(
        "event",
        *_required(sequence=sa.BigInteger, created_at=sa.DateTime, kind=sa.String, user=sa.String),
        sa.Column("dataset", sa.String),
        sa.Column("population", sa.String),
        *_required(summary=sa.String, detail=sa.JSON, last_entry=sa.BigInteger),
        *_required(previous_hash=sa.String, hash=sa.String),
        sa.PrimaryKeyConstraint("sequence"),
    )
    op.create_index("event_by_kind", "event", ["kind", "sequence"])
    op.create_index("event_by_user", "event", ["user", "sequence"])
    op.create_index("event_by_doer", "event", ["user", "kind", "created_at"])
    op.create_index("event_by_time", "event", ["created_at"])
    op.create_table(
        "balance",
        *_required(scope=sa.String, through=sa.BigInteger, spent=sa.Text),
        sa.PrimaryKeyConstraint("scope"),
    )
    op.create_table(
        "daily_total",
        *_required(population=sa.String, created_at=sa.DateTime, dataset=sa.String, user=sa.String),
        *_required(policy_version=sa.Integer, first_period=sa.Date, last_period=sa.Date),
        *_required(team=sa.String, repeats=sa.Boolean),
        *_required(first_sequence=sa.BigInteger, sequence=sa.BigInteger, entries=sa.BigInteger),
        *_required(epsilon=sa.Float, delta=sa.Float, impure=sa.Float, variance=sa.Float),
        *_required(mu_squared=sa.Float, tail=sa.Float),
        sa.PrimaryKeyConstraint(
            *("population", "created_at", "dataset", "user"),
            *("policy_version", "first_period", "last_period", "team", "repeats"),
        ),
        sqlite_with_rowid=False,
    )
    op.create_index("daily_total_by_user", "daily_total", ["user"])
    op.create_index("daily_total_by_dataset", "daily_total", ["dataset", "created_at"])
    op.create_table(
        "vocabulary",
        *_required(block=sa.BigInteger),
        sa.Column("words", sa.String),
        sa.PrimaryKeyConstraint("block"),
    )
    op.create_table(
        "stage",
        *_required(entry_id=sa.String, number=sa.Integer, is_last=sa.Boolean, content=sa.String),
        sa.PrimaryKeyConstraint("entry_id", "number"),
        sa.ForeignKeyConstraint(["entry_id"], ["entry.id"]),
    )
    op.create_table(
        "piece",
        *_required(id=sa.String, entry_id=sa.String, sequence=sa.BigInteger, family=sa.String),
        *_required(outline=sa.String, strength=sa.Float, about=sa.String, content=sa.String),
        *_required(erasures=sa.Integer),
        *_optional(expires_at=sa.DateTime),
        sa.PrimaryKeyConstraint("id"),
        sa.ForeignKeyConstraint(["entry_id"], ["entry.id"]),
    )
    op.create_index("ix_piece_family", "piece", ["family"])
    op.create_index("ix_piece_expires_at", "piece", ["expires_at"])
    op.create_table(
        "keyed_request",
        *_required(user=sa.String, key=sa.String, digest=sa.String),
        sa.Column("entry_id", sa.String, sa.ForeignKey("entry.id")),
        *_optional(answer=sa.String, dataset=sa.String, expires_at=sa.DateTime),
        sa.PrimaryKeyConstraint("user", "key"),
    )
    op.create_index("ix_keyed_request_expires_at", "keyed_request", ["expires_at"])
    op.create_table(
        "refresh",
        *_required(dataset=sa.String, count=sa.Integer),
        sa.PrimaryKeyConstraint("dataset"),
    )
    op.create_table(
        "user_salt",
        *_required(user=sa.String, salt=sa.LargeBinary, iterations=sa.Integer),
        sa.PrimaryKeyConstraint("user"),
    )
    _add_sign_in()
    _add_governance()
    _add_webhooks()
    _add_console()
    _add_jobs()
    _add_erasures()
    _forbid_changes()


def _add_sign_in() -> None:
    op.create_table(
        "token",
        *_required(hash=sa.String, id=sa.String, user=sa.String, label=sa.String),
        sa.Column("identity", sa.String),
        *_required(is_sign_in=sa.Boolean),
        *_optional(made_with=sa.String),
        *_required(policy_version=sa.Integer, created_at=sa.DateTime, expires_at=sa.DateTime),
        sa.Column("revoked_at", sa.DateTime),
        *_required(stored_key=sa.LargeBinary, server_key=sa.LargeBinary),
        sa.PrimaryKeyConstraint("hash"),
        sa.UniqueConstraint("id"),
        sa.ForeignKeyConstraint(["user"], ["user_salt.user"]),
    )
    op.create_index("ix_token_user", "token", ["user"])
    op.create_table(
        "console_session",
        *_required(hash=sa.String, token_hash=sa.String),
        *_required(opened_at=sa.DateTime, used_at=sa.DateTime),
        sa.PrimaryKeyConstraint("hash"),
        sa.ForeignKeyConstraint(["token_hash"], ["token.hash"]),
    )
    op.create_index("ix_console_session_opened_at", "console_session", ["opened_at"])
    op.create_table(
        "member",
        *_required(name=sa.String, identity=sa.String, groups=sa.JSON, vouched_at=sa.DateTime),
        sa.Column("revoked_at", sa.DateTime),
        sa.PrimaryKeyConstraint("name"),
        sa.UniqueConstraint("identity"),
    )
    op.create_table(
        "secret", *_required(name=sa.String, value=sa.LargeBinary), sa.PrimaryKeyConstraint("name")
    )


def _add_governance() -> None:
    op.create_table(
        "proposal",
        sa.Column("id", sa.Integer, autoincrement=True),
        *_required(state=sa.String, created_at=sa.DateTime, author=sa.String),
        *_required(reason=sa.String, summary=sa.String, note=sa.String, endorser_note=sa.String),
        *_required(base_version=sa.Integer, document=sa.JSON),
        *_optional(file_digest=sa.String, dataset=sa.String, account=sa.String),
        *_optional(epsilon=sa.Float, endorser=sa.String, decided_at=sa.DateTime),
        *_optional(decider=sa.String, version=sa.Integer, granted=sa.Float),
        *_optional(author_identity=sa.String, endorser_identity=sa.String),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_proposal_state", "proposal", ["state"])
    op.create_index("ix_proposal_author", "proposal", ["author"])
    op.create_table(
        "policy_file",
        *_required(digest=sa.String, based_on=sa.Integer, author=sa.String),
        *_required(is_served=sa.Boolean, document=sa.JSON, turn=sa.Integer),
        *_optional(in_force=sa.JSON),
        sa.PrimaryKeyConstraint("digest"),
    )


def _add_webhooks() -> None:
    op.create_table(
        "threshold_mark",
        sa.Column("webhook", sa.String, primary_key=True),
        sa.Column("account", sa.String, primary_key=True),
        sa.Column("threshold", sa.Float, primary_key=True),
        sa.Column("epsilon", sa.Float, nullable=False),
        sa.Column("delta", sa.Float, nullable=False),
    )
    op.create_table(
        "webhook_message",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("webhook", sa.String, nullable=False),
        sa.Column("body", sa.String, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due_at", sa.DateTime, nullable=False),
    )
    op.create_index("webhook_message_by_state", "webhook_message", ["state", "due_at"])


def _add_console() -> None:
    op.create_table(
        "console_run",
        sa.Column("user", sa.String, primary_key=True),
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("dataset", sa.String, nullable=False),
        sa.Column("request", sa.String, nullable=False),
        sa.Column("epsilon", sa.Float),
    )
    op.create_index("console_run_by_time", "console_run", ["user", "created_at"])


def _add_jobs() -> None:
    op.create_table(
        "job",
        *_required(id=sa.String, created_at=sa.DateTime, user=sa.String, state=sa.String),
        *_required(digest=sa.String, spec=sa.JSON, setting=sa.JSON, terms=sa.JSON),
        *_required(approvals=sa.JSON, attempt=sa.Integer, progress=sa.JSON, left=sa.JSON),
        *_required(traffic=sa.BigInteger, seconds=sa.Float),
        *_required(reads=sa.JSON, may_hold_people=sa.Boolean),
        *_optional(via=sa.String, key=sa.String, charges=sa.JSON, greetings=sa.JSON),
        *_optional(changed_at=sa.DateTime, cause=sa.String, outcome=sa.JSON),
        *_optional(lease=sa.String, leased_until=sa.DateTime),
        *_optional(withdrawn=sa.String, certificate=sa.String),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("job_by_state", "job", ["state", "created_at", "id", "user"])
    op.create_index("job_by_key", "job", ["user", "key"], unique=True)
    op.create_index("job_by_time", "job", ["created_at", "id", "user"])
    op.create_index("job_by_holding", "job", ["may_hold_people", "created_at"])
    op.create_table(
        "job_party",
        *_required(party=sa.String, job_id=sa.String),
        sa.PrimaryKeyConstraint("party", "job_id"),
        sa.ForeignKeyConstraint(["job_id"], ["job.id"]),
    )
    op.create_table(
        "party_visit", *_required(party=sa.String, at=sa.DateTime), sa.PrimaryKeyConstraint("party")
    )
    op.create_table(
        "job_file",
        *_required(job_id=sa.String, name=sa.String, part=sa.Integer, content=sa.LargeBinary),
        sa.PrimaryKeyConstraint("job_id", "name", "part"),
        sa.ForeignKeyConstraint(["job_id"], ["job.id"]),
    )


def _add_erasures() -> None:
    op.create_table(
        "erasure",
        *_required(id=sa.String, number=sa.Integer, created_at=sa.DateTime, user=sa.String),
        *_required(reference=sa.String, scope=sa.String, populations=sa.JSON, people=sa.Integer),
        *_required(datasets=sa.JSON, epochs=sa.JSON, notes=sa.JSON),
        *_required(former_datasets=sa.JSON, policy_version=sa.Integer),
        *_optional(party=sa.String, party_key=sa.String, retry=sa.String, done_at=sa.DateTime),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("number"),
    )
    op.create_table(
        "erased_ids",
        *_required(erasure_id=sa.String, sealed=sa.LargeBinary),
        sa.PrimaryKeyConstraint("erasure_id"),
        sa.ForeignKeyConstraint(["erasure_id"], ["erasure.id"]),
    )
    op.create_table(
        "withdrawal",
        *_required(job_id=sa.String, erasures=sa.JSON, tries=sa.JSON),
        *_required(needs_job=sa.Boolean, must_retrain=sa.Boolean),
        *_optional(cause=sa.String, replaced_by=sa.String, settled_at=sa.DateTime),
        sa.PrimaryKeyConstraint("job_id"),
        sa.ForeignKeyConstraint(["job_id"], ["job.id"]),
    )
    op.create_table(
        "errand",
        *_required(subject=sa.String, party=sa.String, is_deletion=sa.Boolean),
        *_optional(party_key=sa.String, sealed=sa.LargeBinary, done_at=sa.DateTime),
        sa.PrimaryKeyConstraint("subject", "party"),
    )
    op.create_index("errand_by_party", "errand", ["party", "done_at"])


def _forbid_changes() -> None:
    if op.get_bind().dialect.name == "sqlite":
        for table in _APPEND_ONLY:
            for action in ("UPDATE", "DELETE"):
                op.execute(
                    f"CREATE TRIGGER {table}_no_{action.lower()} BEFORE {action} ON {table} "
                    "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
                )
        return
    op.execute(
        "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql "
        "AS $$ BEGIN RAISE EXCEPTION 'the ledger is append-only'; END $$"
    )
    for table in _APPEND_ONLY:
        op.execute(
            f"CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
        )
