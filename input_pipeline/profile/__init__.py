"""One pass over the training rows that settles the schema."""
