"""The `hoi` command. It has no Python interface."""
