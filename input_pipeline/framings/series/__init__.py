"""What the framings of time series share. A series is the rows of one group, in the order of time.

`order.py` sorts rows into series, `clock.py` infers and numbers their steps of time, and
`stray_times.py` finds a time that cannot belong to them. `options.py` has `--horizon`.
"""
