"""Heads: everything that depends on the task, such as classification or regression.

A learner gives raw *outputs* (logits, standardised amounts). The head's link function turns them
into *estimates* (probabilities, amounts), and its calibration turns those into *answers*, which are
what an export returns. A head has three parts, each with a base class here:

- `base.py`: `Head` and `Supervised`, for labels, the loss, the link, scores and calibration.
- `outputs.py`: `ExportOutputs`, for the names of the answers and how commands read them.
- `report_section.py`: `ReportSection`, for the task's charts and tables in the HTML reports.

`evaluation.py` adds up scores block by block, and `sample.py` keeps rows for what cannot be added
up. `composite.py` joins several heads into one, and `options.py` has the flags that heads read.

A task is one folder and a line of `TASKS` in `registry.py`. Its `head.py` defines
`head_of(schema, target)`, and its `report.html` is the template of its report section.
"""
