"""Networks as they train, in Keras. Each hands back plain nodes."""
