"""Predicting several targets at once.

`head.py` joins the targets' heads, `outputs.py` their outputs and `evaluation.py` their scores.
`stacking.py` lets targets of two classes correct each other. The report has each target's section.
"""
