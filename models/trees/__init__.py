"""Trained trees as stock TensorFlow ops."""
