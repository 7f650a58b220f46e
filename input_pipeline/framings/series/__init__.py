"""What the framings of time series share. A series is the rows of one group, in the order of time.

`order.py` sorts rows into series, and `stray_times.py` finds a time that cannot belong to them.
`options.py` has `--horizon`.

`clock.py` numbers the steps of time, and `frequency.py` reads `--frequency` as a clock. A clock may
need more than a step's length:

- `uneven_steps.py`: last weekdays of months, half months, and fiscal periods such as 4-4-5.
- `opening_hours.py`: the steps that never occur, such as nights and weekends.
- `jitter.py`: readings that come a little early or late.
- `summer_time.py`: local times that were written in UTC.
- `time_labels.py`: times that are written as 202101, as 1990/91 or in milliseconds since 1970.
"""
