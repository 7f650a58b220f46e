"""What a job, the training of one model, has around its data: options, a folder and replicas.

- `options.py` joins the groups of flags, some from `option_groups.py`, into `TrainOptions`, and
  checks them by the tables in `conflicts.py`. `config_file.py` reads them from a file, and the
  generated `keywords.py` gives their types to editors.
- `folder.py` is the job folder, and `job_files.py` tells a job's files in it from a user's.
- `host.py` is what a platform asks of a job, and `distribution/` trains on several machines.
- `run.py` bundles those for the code that trains.
- `summaries.py` reports to TensorBoard.
"""
