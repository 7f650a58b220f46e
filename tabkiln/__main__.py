"""The `tabkiln` command."""

from trainer.commands.main import run_and_exit as main

__all__ = ["main"]

if __name__ == "__main__":
    main()
