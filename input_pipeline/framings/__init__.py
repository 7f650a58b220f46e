"""Framings: the ways in which a table's rows become examples, and answers become rows again.

An example is what a learner takes and gives one answer for. An instance is what an export takes:
the rows from which it makes one example, or one for each step ahead.

`base.py` has the `Framing` interface, `spec.py` what a schema stores of any framing, and
`registry.py` the list of them. Each framing is a folder with:

- `spec.py`, whose `SPEC` holds what training settled;
- `framing.py`, whose `FRAMING` implements the interface;
- `options.py`, if it has flags.

`series/` is no framing. It holds what those for ordered rows share.
"""
