"""Open vendors' recordings, and describe their channels and headers."""
