"""The PostgreSQL door: version 3.0 of its protocol, in front of the release path.

server → startup → authentication → connection (messages) → session (statements) → queries

A connection's state is touched only on the event loop. Whatever can block goes to its worker.
"""
