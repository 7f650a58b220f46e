"""Keeping a record of each job in MLflow."""
