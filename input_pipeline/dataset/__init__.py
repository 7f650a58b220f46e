"""A job's examples, once a framing has made them.

`dataset.py` collects them: in memory as far as they fit (`sampling.py`), and else on disk
(`spool.py`). It also keeps their `digest` and `class_counts`. `planning.py` then plans the split.
"""
