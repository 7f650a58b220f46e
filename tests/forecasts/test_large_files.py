"""A pretrained model makes an export's files larger than one read of them."""

import zlib

import numpy as np

from trainer.export.checksums import damaged_file
from trainer.export.versions import CHECKSUMS_FILE
from utils.formats import write_stamped


def test_the_checksum_covers_all_of_a_large_file(tmp_path):
    content = bytearray(np.random.default_rng(0).bytes(2_500_000))
    write_stamped(str(tmp_path / CHECKSUMS_FILE), {"crc32": {"weights": zlib.crc32(content)}})
    (tmp_path / "weights").write_bytes(content)
    assert damaged_file(str(tmp_path)) is None
    content[-1] ^= 1
    (tmp_path / "weights").write_bytes(content)
    assert damaged_file(str(tmp_path)) == "weights"
