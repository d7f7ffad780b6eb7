"""Write and read the files of a BIDS derivative."""
