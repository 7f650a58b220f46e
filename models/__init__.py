"""Encoded arrays in, predictions out."""
