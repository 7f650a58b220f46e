"""Splitting CSV lines into cells inside a TensorFlow graph, by the rules of the file reader.

`tf.io.decode_csv` will not do: it rejects a quote in an unquoted cell and padding before a quote.
Patterns are RE2, in which `\\C` is any byte.
"""

from input_pipeline.cells.missing import literal
from input_pipeline.reading.csv.quotes import padding_before_quote, record_patterns
from utils.tensorflow import tf

_CELL_END = "\x1f\x1e\x1d\x1f"  # Takes the place of each true delimiter. No real text holds it.


def split_lines(lines: tf.Tensor, delimiter: str, width: int) -> tf.Tensor:
    """Return `[lines, width]` cells, unquoted but not trimmed. Any other count of cells fails.

    A quote inside a quoted cell is either doubled, or follows a backslash.
    """
    any_quote = tf.reduce_any(tf.strings.regex_full_match(lines, r'\C*"\C*'))
    cells = tf.cond(
        any_quote,
        lambda: _split_with_quotes(lines, delimiter, width),
        lambda: _split_at(lines, delimiter, width),
    )
    return tf.ensure_shape(cells, [None, width])


def _split_at(lines: tf.Tensor, separator: str, width: int) -> tf.Tensor:
    """Split the lines at every separator, and assert that each gives `width` cells."""
    pieces = tf.raw_ops.StringSplitV2(input=lines, sep=separator)
    line_of = tf.cast(pieces.indices[:, 0], tf.int32)
    # On a GPU with determinism on, bincount refuses to run.
    counts = tf.math.unsorted_segment_sum(tf.ones_like(line_of), line_of, tf.size(lines))
    # The added 0 keeps the input of argmax from being empty when there are no lines.
    wrong_line = tf.argmax(tf.concat([tf.cast(counts != width, tf.int32), [0]], 0))
    message = [f"csv_row needs {width} cells. The line at this index differs:", wrong_line]
    with tf.control_dependencies([tf.Assert(tf.reduce_all(counts == width), message)]):
        return tf.reshape(pieces.values, [-1, width])


def _split_with_quotes(lines: tf.Tensor, delimiter: str, width: int) -> tf.Tensor:
    """Mark the delimiters that lie outside quotes, split at the marks, and unquote each cell."""
    replace = tf.strings.regex_replace
    delimiter_pattern = literal(delimiter)
    opening, content = padding_before_quote(delimiter) + '"', '(?:[^"]|"")*'
    unquoted = f"[^{delimiter_pattern}]*"
    # A cell and its delimiter. The cell is quoted, maybe with more text after it, or is unquoted.
    any_cell = f'({opening}{content}"{unquoted}|{unquoted}){delimiter_pattern}'
    if delimiter != " ":
        lines = _with_doubled_quotes(lines, delimiter)
    marked = replace(lines + delimiter, any_cell, r"\1" + _CELL_END)
    cells = _split_at(replace(marked, _CELL_END + "$", ""), _CELL_END, width)
    # The groups are the text within the quotes, and any text after the closing quote.
    quoted_cell = f'(?s)^{opening}({content})"(.*)$'
    within_quotes = replace(replace(cells, quoted_cell, r"\1"), '""', '"')
    after_quotes = replace(cells, quoted_cell, r"\2")
    is_quoted = tf.strings.regex_full_match(cells, quoted_cell)
    return tf.where(is_quoted, within_quotes + after_quotes, cells)


def _with_doubled_quotes(lines: tf.Tensor, delimiter: str) -> tf.Tensor:
    """Rewrite backslash escapes as standard CSV, in the lines that are valid only with escapes."""
    is_standard, is_escaped = (
        tf.strings.regex_full_match(lines, pattern) for pattern in record_patterns(delimiter)
    )
    # An escaped quote becomes two quotes. An escaped backslash or line feed loses its backslash.
    doubled = tf.strings.regex_replace(lines, r'\\(")|\\([\\\n])', r"\1\1\2")
    is_escaped &= tf.strings.regex_full_match(lines, r'\C*\\"\C*')
    return tf.where(is_escaped & ~is_standard, doubled, lines)
