"""The HTML pages: a job's `report.html`, and those of `evaluate`, `compare` and `drift`.

page.py: Gathers `report.html`, with effects.py and segments.py. It fills page.html, and
    target.html for each target. That includes the `report.html` in the folder of the target's head.
command_pages.py: Fills evaluation.html, comparison.html and drift.html.
templates.py: Loads those Jinja templates, which share base.html and the macros of pieces.html.

A page is one file, with no scripts, and with its charts inside it.
"""
