"""Read a BIDS dataset."""
