"""SQL text to typed algebra. Nothing here knows what is private."""
