"""Tables as requests to an export, for every command that runs one.

A command describes what it needs as a `Query`, and the model's framing answers with `Request`s
(`request.py`). `reader.py` reads one for each block of rows, `json_inputs.py` builds their inputs,
and `segmenting.py` settles the segments of `evaluate --by`. `options.py` has `--origins`.
"""
