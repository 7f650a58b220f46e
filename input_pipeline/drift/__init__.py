"""How new rows differ from the training rows.

`cell_rates` compares how often cells are missing, unreadable or unseen. `distributions` compares
how the values are spread. `novelties` names the columns and the categories that are new.
"""
