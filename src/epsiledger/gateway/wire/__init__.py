"""The PostgreSQL door: version 3.0 of its protocol, in front of the release path.

server → startup → connection (messages) → session (statements) → queries (the release path)

A connection's state is touched only on the event loop. Whatever can block goes to its worker.
"""
