"""The target column and its labels.

`target` settles the task and the classes. `filter` chooses rows by their label, and `reader` turns
a block's cells into class ids or amounts. `balance` and `exposure` change how much each row counts,
and `leaks` finds the columns that give the label away.
"""
