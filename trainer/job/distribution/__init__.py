"""Training on several devices and machines.

A replica is one of a job's processes, and the chief is the one that writes the job folder.

A network is trained by a `Team` (`team.py`), which `assembly.py` chooses from the replicas that
`cluster.py` finds in `TF_CONFIG`. Teams of several devices are in `strategies.py`. A search does
not use a team: `dask_replicas.py` joins its replicas into a Dask cluster.
"""
