"""Everything that runs a job or uses its export.

A user comes in through `commands/` (or `task.py`), `estimator.py`, `scikit.py` or `session/`.
`pipeline.py` then runs the stages: `job/` has the options and the folder, `loading/` reads the
data, `fitting/` trains, `export/` publishes the model, and `report/` describes it. `scoring/` and
`serving/` run an export, and `vertex/` runs jobs and endpoints on Vertex AI.
"""
