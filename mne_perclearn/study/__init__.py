"""The study file, the trial table's schema and the design."""
