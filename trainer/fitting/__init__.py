"""From a job's loaded rows to a calibrated model and its scores.

`flow.py` is the way in. It trains by a search of many candidates (`search/`), or by a search of
one: the network that `--name` names (`named.py`). `loop/` trains networks for both, and
`detectors.py` fits an anomaly model. `outcome.py` calibrates what was trained. `scores.py` scores
it, and `records.py` writes what the job keeps of its validation rows. `cluster_count.py` is
`--num_clusters auto`, and `pretrained.py` blends in the model of `--pretrained`.

The trees of `quick_trees.py` answer three questions beside the model: how hard later rows are
(`later.py`), what each column is worth (`column_worth.py`), and which columns `--max_columns` keeps
(`fewer_columns.py`).
"""
