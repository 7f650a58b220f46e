"""The outputs of an export of several targets: those of each target, named TARGET/NAME."""

from input_pipeline.ops import Ops
from models.heads.outputs import ExportOutputs
from utils.arrays import Arrays, T


class PrefixedOutputs(ExportOutputs):
    """The outputs of several targets. `parts` maps each prefix, TARGET/, to that target's outputs.

    The `answers` that methods take are the model's output tensors, by their prefixed names.
    """

    def __init__(self, parts: dict[str, ExportOutputs]) -> None:
        self.names = tuple(prefix + name for prefix, part in parts.items() for name in part.names)
        self.width = sum(part.width for part in parts.values())
        self._parts = parts

    def split_by_prefix(self, answers: dict[str, T]) -> dict[str, dict[str, T]]:
        """Map each prefix to its target's answers, under their names without the prefix.

        Answers that exist only after calibration, such as intervals, may be absent.
        """
        return {
            prefix: {
                name: answers[prefix + name] for name in part.names if prefix + name in answers
            }
            for prefix, part in self._parts.items()
        }

    def string_outputs(self, ops: Ops[T], answers: dict[str, T]) -> dict[str, T]:
        strings: dict[str, T] = {}
        for prefix, part_answers in self.split_by_prefix(answers).items():
            strings |= prefixed(prefix, self._parts[prefix].string_outputs(ops, part_answers))
        return strings

    def prediction_columns(self, answers: Arrays) -> Arrays:
        columns = Arrays()
        for prefix, part_answers in self.split_by_prefix(answers).items():
            columns |= prefixed(prefix, self._parts[prefix].prediction_columns(part_answers))
        return columns


def prefixed(prefix: str, tensors: dict[str, T]) -> dict[str, T]:
    """Put a prefix before each name."""
    return {prefix + name: tensor for name, tensor in tensors.items()}
