"""One version of a model, loaded with all that the server needs to answer for it.

An export is a trained model on disk. An instance is the input for one prediction, and its key is an
id column that the response echoes.
"""

import posixpath

from trainer.export.export import count_rows
from trainer.export.opening import open_export
from trainer.export.versions import MARKER
from trainer.scoring.shapley import explainers_of
from trainer.scoring.writers import json_values
from trainer.serving.gaps import GapCounter
from trainer.serving.outputs import JsonRows, as_rows, key_output, outputs_with_key
from trainer.serving.requests import RequestDecoder
from utils import storage
from utils.arrays import Arrays


class ServedModel:
    """A loaded export that has already answered once, so that no client waits for its set-up.

    Attributes:
        stamp: Changes if the export's files are written over.
        version: The name of the export's folder if that is a number, and otherwise "1".
        sample_outputs: The outputs for one blank instance, which show their types and shapes.
    """

    def __init__(self, path: str) -> None:
        self.export = open_export(path)
        self.stamp = storage.stamp(storage.join(self.export.path, MARKER))
        self.decoder = RequestDecoder(self.export.schema)
        self.gap_counter = GapCounter(self.export.schema)
        name = posixpath.basename(self.export.path.rstrip("/"))
        self.version = name if name.isascii() and name.isdigit() else "1"
        self.sample_outputs = outputs_with_key(self.export, self.decoder.blank_inputs(1))
        self._explainers = explainers_of(self.export)

    def explanations(self, inputs: Arrays) -> JsonRows:
        """Return each instance's key, and each target's baseline, score and Shapley values.

        The score is the prediction that is explained. The Shapley values, one for each column, add
        up to its difference from the baseline. With several targets, each one's names get a prefix.
        """
        if not count_rows(inputs):
            return []
        schema = self.export.schema
        names = [column.name for column in schema.inputs]
        fields = {name: json_values(keys) for name, keys in key_output(schema, inputs).items()}
        for prefix, explainer in self._explainers.items():
            explained = explainer(inputs)
            fields |= {prefix + name: array.tolist() for name, array in explained.summary.items()}
            by_column = dict(zip(names, explained.contributions.T.tolist(), strict=True))
            fields[f"{prefix}contributions"] = as_rows(by_column)
        return as_rows(fields)
