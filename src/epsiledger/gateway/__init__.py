"""The release path, and the doors that lead to it."""
