"""Which rows are data."""
