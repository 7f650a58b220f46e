"""Predicting an amount."""
