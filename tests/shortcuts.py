"""Costly work that a test leaves out, unless it is marked `in_full("NAME", ...)`.

The names are the keys of `SHORTCUTS`. A fixture of a whole module needs the mark on the module.
The processes that a test starts take none unless it asks, except the workers of `cluster`.
No shortcut sets an environment variable.
"""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from unittest.mock import patch

from threadpoolctl import threadpool_limits

from models.backends.onnx.runtime import session
from trainer.export.versions import MARKER
from trainer.fitting.search import portfolio

# It bounds the number of trees.
_LATENCY_OF_A_SEARCH = "trainer.fitting.search.automl._USUAL_LATENCY_MS"


def _replace(stack, name, value):
    stack.enter_context(patch(name, value))


def _skip_the_saved_model(stack):
    """Leave an empty file in its place. The ONNX file is checked against the model itself."""
    _replace(
        stack,
        "trainer.export.signatures.save",
        lambda _model, _name, folder: Path(folder, MARKER).touch(),
    )
    _replace(
        stack,
        "trainer.export.verify.ExportCheck.check_saved_model",
        lambda check, _: check.expected,
    )


def _skip_xla(stack):
    """Compiling a network's step takes longer than a thousand steps do without it."""
    from utils.tensorflow import tf

    function = tf.function

    def uncompiled(*arguments, jit_compile=None, **keywords):
        return function(*arguments, **keywords)

    _replace(stack, "tensorflow.function", uncompiled)


def _skip_the_graph_optimiser(stack):
    """It takes a fifth of a short job, and only speeds up long ones."""
    from utils.tensorflow import tf

    set_options = tf.config.optimizer.set_experimental_options
    set_options({"disable_meta_optimizer": True})
    stack.callback(set_options, {"disable_meta_optimizer": False})


def _shrink_the_models(stack):
    """A search grows fewer trees, and trains a narrow RealMLP for fewer epochs.

    The tests' tables have little noise, so boosting would always grow all the trees that it may.
    """

    def family_for(make, data):
        family = make(data)
        if family and family.name == "RealMLP":
            return replace(family, settings=family.settings | {"width": 32, "epochs": 48})
        return family

    _replace(stack, _LATENCY_OF_A_SEARCH, 0.06)
    makers = [partial(family_for, make) for make in portfolio.PORTFOLIO]
    stack.enter_context(patch.object(portfolio, "PORTFOLIO", makers))


def _use_three_folds(stack):
    """Every row still validates, and a search trains three models in place of eight."""
    _replace(stack, "input_pipeline.splits.plan._FOLDS", 3)


def _train_briefly(stack):
    """Boosting takes fewer and larger steps, and a network is evaluated less often."""
    _replace(stack, "models.learners.boosting_rounds._MOST_ROUNDS", 40)
    _replace(stack, "trainer.fitting.loop.plan._MOST_EVALUATIONS", 20)


def _use_one_core(stack):
    """The suite has a process for each core, so further threads would only wait for each other."""
    _replace(stack, "utils.resources._machine_cores", lambda: 1)
    stack.enter_context(threadpool_limits(1, "blas"))


def _reuse_onnx_sessions(stack):
    """Many commands open the same export, and ONNX Runtime would optimise its graph for each."""
    from_content = lru_cache(maxsize=16)(session)

    def opened(path):
        return from_content(Path(path).read_bytes()) if Path(path).is_file() else session(path)

    _replace(stack, "trainer.export.onnx_export.session", opened)


def _shorten_the_report(stack):
    """Most jobs' reports are never read."""
    _replace(stack, "trainer.fitting.column_worth.can_measure_lost_accuracy", lambda _: False)
    _replace(stack, "trainer.loading.data.Data.report_effort", 0)
    _replace(stack, "matplotlib.figure.Figure.savefig", lambda *_, **__: None)


SHORTCUTS = {
    "saved_model": _skip_the_saved_model,
    "xla": _skip_xla,
    "graph_optimiser": _skip_the_graph_optimiser,
    "sizes": _shrink_the_models,
    "folds": _use_three_folds,
    "rounds": _train_briefly,
    "threads": _use_one_core,
    "onnx_sessions": _reuse_onnx_sessions,
    "report": _shorten_the_report,
}
_taken = {}  # The stack that undoes each.


def take_all_but(names):
    """Take every shortcut but these, in place of those that were taken before."""
    assert set(names) <= set(SHORTCUTS), names
    for name in _taken.keys() & names:
        _taken.pop(name).close()
    for name in SHORTCUTS.keys() - _taken.keys() - set(names):
        with ExitStack() as stack:
            SHORTCUTS[name](stack)
            _taken[name] = stack.pop_all()


def take_all_but_on_two_devices(names):
    """Also give TensorFlow two devices, in a `Forked` process where it has not yet run."""
    from utils.tensorflow import tf

    cpu, part = tf.config.list_physical_devices("CPU")[0], tf.config.LogicalDeviceConfiguration
    tf.config.set_logical_device_configuration(cpu, [part(), part()])
    take_all_but(names)


def not_taken():
    """Return the names of the work that is now done in full."""
    return SHORTCUTS.keys() - _taken.keys()


def grow_tiny_trees(stack):
    """Go beyond the shortcut `sizes`, for a search whose accuracy the test does not need."""
    _replace(stack, _LATENCY_OF_A_SEARCH, 0.01)


def take_every_shortcut():
    """Take them all and grow tiny trees, for the rest of a `Forked` process."""
    take_all_but(set())
    grow_tiny_trees(_taken["sizes"])


@contextmanager
def in_full(*names):
    """Do this work in full inside the block."""
    before = not_taken()
    take_all_but(before | set(names))
    try:
        yield
    finally:
        take_all_but(before)
