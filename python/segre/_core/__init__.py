"""Errors, array conversion and run-time settings, shared by every layer."""
