"""What a policy says, as validated models. Nothing here does I/O."""
