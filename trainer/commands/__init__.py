"""The command line.

`main.py` lists the commands, and runs one. Each has a module of its name, which declares its
`Syntax` (see `flags.py`) and has a `run(arguments)`. A command imports what does its work only once
its flags are parsed, so that `--help` and a mistyped flag are answered quickly.

The commands share `inputs.py`, which finds the exports and files that they name, `outputs.py` and
`overwriting.py` for what they write, and `printing.py` for text on a terminal. `reference.py` and
`keywords.py` are no commands: they generate the page of flags and the types of Python's keywords.
"""
