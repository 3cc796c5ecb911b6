"""Errors and notices as PostgreSQL's clients know them."""

from dataclasses import dataclass
from enum import StrEnum

from epsiledger import errors
from epsiledger.gateway.http_problems import log_failure


class State(StrEnum):
    """SQLSTATEs, under the names that PostgreSQL gives them."""

    SUCCESSFUL_COMPLETION = "00000"
    WARNING = "01000"
    PROTOCOL_VIOLATION = "08P01"
    FEATURE_NOT_SUPPORTED = "0A000"
    NUMERIC_VALUE_OUT_OF_RANGE = "22003"
    CHARACTER_NOT_IN_REPERTOIRE = "22021"
    INVALID_PARAMETER_VALUE = "22023"
    INVALID_TEXT_REPRESENTATION = "22P02"
    INVALID_BINARY_REPRESENTATION = "22P03"
    ACTIVE_SQL_TRANSACTION = "25001"
    NO_ACTIVE_SQL_TRANSACTION = "25P01"
    IN_FAILED_SQL_TRANSACTION = "25P02"
    INVALID_SQL_STATEMENT_NAME = "26000"
    INVALID_AUTHORIZATION_SPECIFICATION = "28000"
    INVALID_PASSWORD = "28P01"
    INVALID_CURSOR_NAME = "34000"
    INVALID_SAVEPOINT_SPECIFICATION = "3B001"
    SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION = "42000"
    INSUFFICIENT_PRIVILEGE = "42501"
    SYNTAX_ERROR = "42601"
    UNDEFINED_OBJECT = "42704"
    UNDEFINED_PARAMETER = "42P02"
    DUPLICATE_CURSOR = "42P03"
    DUPLICATE_PREPARED_STATEMENT = "42P05"
    INSUFFICIENT_RESOURCES = "53000"
    TOO_MANY_CONNECTIONS = "53300"
    CONFIGURATION_LIMIT_EXCEEDED = "53400"
    PROGRAM_LIMIT_EXCEEDED = "54000"
    OBJECT_NOT_IN_PREREQUISITE_STATE = "55000"
    CANT_CHANGE_RUNTIME_PARAM = "55P02"
    QUERY_CANCELED = "57014"
    ADMIN_SHUTDOWN = "57P01"
    SYSTEM_ERROR = "58000"
    INTERNAL_ERROR = "XX000"


# Pools drop a connection after an error of class 08, and some after 0A000, so neither is here.
_STATES: dict[type[errors.Problem], State] = {
    errors.Unauthenticated: State.INVALID_AUTHORIZATION_SPECIFICATION,
    errors.Forbidden: State.INSUFFICIENT_PRIVILEGE,
    errors.BudgetSpent: State.CONFIGURATION_LIMIT_EXCEEDED,
    errors.RateLimited: State.INSUFFICIENT_RESOURCES,
    errors.TooLarge: State.PROGRAM_LIMIT_EXCEEDED,
    errors.QueryRefused: State.SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION,
}


@dataclass(frozen=True)
class Notice:
    text: str
    severity: str = "NOTICE"
    state: State = State.SUCCESSFUL_COMPLETION


class WireError(Exception):
    """Ends a statement."""

    routine = ""

    def __init__(self, state: State, cause: str, way_out: str = "") -> None:
        super().__init__(cause)
        self.state = state
        self.cause = cause
        self.way_out = way_out


class FatalError(WireError):
    """Ends the connection."""


class StaleStatement(WireError):
    """Drivers know this routine's name, and prepare the statement again."""

    routine = "RevalidateCachedQuery"

    def __init__(self) -> None:
        super().__init__(
            State.FEATURE_NOT_SUPPORTED,
            "The statement's columns are no longer those that were described.",
            "Prepare it again.",
        )


def over_limit(what: str, way_out: str) -> WireError:
    return WireError(State.PROGRAM_LIMIT_EXCEEDED, f"A connection may hold {what}.", way_out)


def as_wire_error(error: Exception) -> WireError:
    if isinstance(error, WireError):
        return error
    if isinstance(error, errors.Problem):
        states = (state for kind, state in _STATES.items() if isinstance(error, kind))
        return WireError(next(states, State.SYSTEM_ERROR), error.cause, error.way_out)
    log_failure(error)
    return WireError(State.INTERNAL_ERROR, "The gateway failed. Its log says where.")
