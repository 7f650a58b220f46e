"""Our top-level packages have common names, so a user's own file can hide one of them."""

import sys
from importlib.util import find_spec
from pathlib import Path


def refuse_shadowed_packages() -> None:
    """Raise an ImportError naming the file that Python would import in place of ours."""
    root = Path(__file__).resolve().parent.parent
    for name in ("utils", "input_pipeline", "models", "trainer"):
        spec = sys.modules[name].__spec__ if name in sys.modules else find_spec(name)
        if spec is None:
            continue
        path = spec.origin or next(iter(spec.submodule_search_locations or []), name)
        if Path(path).resolve() != (root / name / "__init__.py").resolve():
            raise ImportError(
                f"{path} hides tabkiln's own {name!r} package. Rename it, move it into a "
                "package of yours, or use the tabkiln command, which works from any folder."
            )
