"""Reading the model that `--pretrained` names, which must have the architecture of Chronos-2.

`source.py` finds its two files, in a folder or through `hub.py`. `config.py` reads the first, and
`weights.py` builds the model from the second.
"""
