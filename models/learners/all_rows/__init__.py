"""Learners for a table that does not fit in memory. They validate on a holdout of its sample."""
