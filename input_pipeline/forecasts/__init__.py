"""Examples that are the steps ahead of many series."""
