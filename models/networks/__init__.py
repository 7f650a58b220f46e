"""The networks that `--name` and `--candidates` take, as they train in Keras.

Each family's module has a function `build(blueprint)`, which `models/registry.py` finds by name.
`network.py` says what that takes and returns, and `layers.py` has the layers that families share.
A trained network is *frozen* into nodes (`models/nodes/networks.py`): plain arrays and arithmetic,
which predict without Keras. `warm_start.py` goes the other way, from nodes to a new network.
"""
