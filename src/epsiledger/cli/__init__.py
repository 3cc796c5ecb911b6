"""The `epsiledger` command."""
