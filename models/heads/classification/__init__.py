"""Choosing among classes."""
