"""Assign roles to a recording's markers, and align them with a log."""
