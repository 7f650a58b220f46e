"""What the processes of `tests.forked` have loaded before they start.

Nothing here may run a TensorFlow op or start a pool of threads, since a fork would lose those.
"""

# ruff: noqa: E402, F401, I001
import gc

gc.disable()

# These two come first, since they set variables that the libraries read as they load.
import models.learners
import utils.tensorflow

import dask.cli
import distributed
import keras
import matplotlib.figure

import trainer.export.writing
import trainer.fitting.loop.plan
import trainer.fitting.named
import trainer.fitting.search.automl
import trainer.pipeline
import trainer.report.page

gc.freeze()
gc.enable()
