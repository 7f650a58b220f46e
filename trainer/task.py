"""`python -m trainer.task FLAGS`: the entry point of a training job."""

import sys

from trainer.commands.main import run_and_exit

if __name__ == "__main__":
    run_and_exit(["train", *sys.argv[1:]])
