"""Grouping rows without a target."""
