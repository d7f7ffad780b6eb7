"""Draft a study file from a source directory or a BIDS dataset."""
