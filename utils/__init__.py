"""Small tools that every other package uses. None of them imports another package of ours.

- Files: `storage` (with `remote` for URLs), the version stamps of `formats`, and `frozen` values.
- Talking to the user: `errors`, `log`, `options` and `charts`.
- The user's own Python: `user_code` and `custom_metric`, whose pickles may name `own_metric`.
- Training: `metrics`, `optimizers`, `schedules`, and the types of `arrays`.
- The machine: `resources`, `openmp`, `interrupts` and `stopwatch`; `tensorflow`, which `background`
  loads beside other work; and `dask_cluster`, which checks its workers' code by `release`.
"""
