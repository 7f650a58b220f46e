from graphlib import CycleError, TopologicalSorter

import grimp
import pytest

PACKAGES = ["tabkiln", "trainer", "models", "input_pipeline", "utils"]


def test_no_imports_form_a_circle():
    """Imports inside functions and those for the type checker count too."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    importers = {name: graph.find_modules_that_directly_import(name) for name in graph.modules}
    try:
        TopologicalSorter(importers).prepare()
    except CycleError as error:
        pytest.fail(f"each of these imports the one before it: {', '.join(error.args[1])}")
