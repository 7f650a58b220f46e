"""`tabkiln prepare`, which writes copies of shards (data files) with their rows filtered by label.

`prepare` runs the command with the flags in `options`, and chooses the rows to keep. `long_tail`
draws those of an imbalanced copy, and `copies` writes them in each shard's own format.
"""
