"""Render findings, figures and tables as HTML."""
