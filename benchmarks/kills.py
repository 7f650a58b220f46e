"""Kill a seeded job at random moments, rerun it each time, and compare it with a calm one.

python -m benchmarks.kills SOURCE.csv[.gz] TARGET [--kills 20] [TRAIN FLAGS]
"""

import argparse
import random
import subprocess
import tempfile
import time
from pathlib import Path

import tabkiln
from benchmarks.tables import COMMAND


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--kills", type=int, default=20)
    options, flags = parser.parse_known_args()
    train = [*COMMAND, "train", "--train_csv_path", options.source, "--target_var", options.target]
    with tempfile.TemporaryDirectory() as scratch:
        calm, job = Path(scratch, "calm"), Path(scratch, "job")
        began = time.monotonic()
        subprocess.run([*train, *flags, "--job-dir", calm], check=True, capture_output=True)
        seconds = time.monotonic() - began
        expected = tabkiln.load(calm).predict(options.source)

        draw, kills, finished, command = random.Random(0), 0, 0, [*train, *flags, "--job-dir", job]
        while True:
            # Each wait is a random share of a whole run, so kills fall in every stage.
            wait = draw.uniform(0.1, 0.9) * seconds if kills < options.kills else None
            try:
                subprocess.run(command, check=True, capture_output=True, timeout=wait)
            except subprocess.TimeoutExpired:
                kills += 1
            for export in job.glob("export/[0-9]*"):
                assert tabkiln.load(export).predict(options.source).equals(expected), export
            if (job / "metrics.json").exists():
                assert not list(job.rglob(".*")), "a temporary file was left"
                finished += 1
                job.rename(Path(scratch, str(finished)))
                if kills >= options.kills:
                    break
    print(f"{kills} kills over {finished} job(s): every visible export gave the calm predictions.")


if __name__ == "__main__":
    main()
