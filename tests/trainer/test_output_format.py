import pytest

from trainer.scoring.writers import output_format
from utils.errors import InputError


@pytest.mark.parametrize(
    ("path", "kind"),
    [(None, "csv"), ("a.CSV.gz", "csv"), ("a.jsonl.gz", "jsonl"), ("a.parquet", "parquet")],
)
def test_the_ending_names_the_format(path, kind):
    assert output_format(path) == kind


@pytest.mark.parametrize("path", ["a.json", "a.json.gz", "a.tsv.gz", "a.xlsx", "a.parquet.gz"])
def test_an_ending_that_promises_another_format_is_refused(path):
    with pytest.raises(InputError, match="end the name with"):
        output_format(path)
