"""Removing a cue from a clip."""
