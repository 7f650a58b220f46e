"""Writing, checking and opening exports.

An export is a folder that holds one model in two *forms*: a TensorFlow SavedModel, and an ONNX
file among its assets. An export folder holds several such *versions*, each named by a number.

Writing:
    publish.py: Stages an export, and then moves it into an export folder.
    writing.py: Writes both forms, through signatures.py (with csv_lines.py) and onnx_file.py.
    verify.py, monotone_check.py: Check each form against the trained model.

The files beside the model:
    description.py, summary.py, checksums.py: What the model is, how it was trained, and checksums.

Opening:
    versions.py: The files' names, and the search for the newest version.
    opening.py: Gives an `Export` (export.py), which onnx_export.py or saved_export.py runs.
    packing.py: An export as bytes, for a pickle.
"""
