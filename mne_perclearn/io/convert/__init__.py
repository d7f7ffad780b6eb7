"""Convert source recordings and logs to BIDS."""
