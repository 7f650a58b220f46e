"""CSV lines into cells, inside the graph, by the rules of the file reader.

`tf.io.decode_csv` will not do: it rejects a quote in an unquoted cell and padding before a quote.
"""

from input_pipeline.cells.missing import literal
from input_pipeline.reading.csv.quotes import padding_before_quote, record_patterns
from utils.tensorflow import tf

_BETWEEN = "\x1f\x1e\x1d\x1f"  # Marks the end of a cell. No real text holds it.


def split_lines(lines: tf.Tensor, delimiter: str, width: int) -> tf.Tensor:
    """`[lines, width]` cells, not yet trimmed. A line with another number of cells is an error.

    A quote inside a quoted cell may follow a backslash.
    """
    mark, opening = literal(delimiter), padding_before_quote(delimiter) + '"'
    inside = '(?:[^"]|"")*'

    def cells_of(text: tf.Tensor, separator: str) -> tf.Tensor:
        pieces = tf.raw_ops.StringSplitV2(input=text, sep=separator)
        owners = tf.cast(pieces.indices[:, 0], tf.int32)
        # On a GPU with determinism on, bincount refuses to run.
        counts = tf.math.unsorted_segment_sum(tf.ones_like(owners), owners, tf.size(text))
        wrong = tf.argmax(tf.concat([tf.cast(counts != width, tf.int32), [0]], 0))
        message = [f"csv_row needs {width} cells. The line at this index differs:", wrong]
        with tf.control_dependencies([tf.Assert(tf.reduce_all(counts == width), message)]):
            return tf.reshape(pieces.values, [-1, width])

    def quoted() -> tf.Tensor:
        cell = f'({opening}{inside}"[^{mark}]*|[^{mark}]*){mark}'
        proper = _with_doubled_quotes(lines, delimiter) if delimiter != " " else lines
        marked = tf.strings.regex_replace(proper + delimiter, cell, r"\1" + _BETWEEN)
        cells = cells_of(tf.strings.regex_replace(marked, _BETWEEN + "$", ""), _BETWEEN)
        whole = f'(?s)^{opening}({inside})"(.*)$'
        within = tf.strings.regex_replace(tf.strings.regex_replace(cells, whole, r"\1"), '""', '"')
        after = tf.strings.regex_replace(cells, whole, r"\2")
        return tf.where(tf.strings.regex_full_match(cells, whole), within + after, cells)

    any_quote = tf.reduce_any(tf.strings.regex_full_match(lines, r'\C*"\C*'))
    cells = tf.cond(any_quote, quoted, lambda: cells_of(lines, delimiter))
    return tf.ensure_shape(cells, [None, width])


def _with_doubled_quotes(lines: tf.Tensor, delimiter: str) -> tf.Tensor:
    plain, escaped = (tf.strings.regex_full_match(lines, x) for x in record_patterns(delimiter))
    doubled = tf.strings.regex_replace(lines, r'\\(")|\\([\\\n])', r"\1\1\2")
    escaped &= tf.strings.regex_full_match(lines, r'\C*\\"\C*')
    return tf.where(escaped & ~plain, doubled, lines)
