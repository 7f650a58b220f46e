"""`Ops` as stock TensorFlow, for training networks and for the SavedModel."""
