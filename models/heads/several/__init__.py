"""Predicting several targets at once."""
