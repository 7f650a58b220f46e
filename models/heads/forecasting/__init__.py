"""Forecasting: every step ahead, with quantiles."""
