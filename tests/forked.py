"""Real processes that start at once, since they are forked from one that has loaded the libraries.

A new interpreter takes about eight seconds to import TensorFlow and the rest. Tests of what a
process imports, or prints as it starts, need a new one all the same: see `support.process`.
"""

import multiprocessing
import os
import runpy
import signal
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])


class Forked:
    """`python -m MODULE ARGUMENTS...`, with the methods of `subprocess.Popen` that tests use.

    Both of its streams go to the file at `log`. Without one, `output` reads them. `variables` are
    added to the environment, and `before` is called in the new process, so it must be importable.
    `close` kills the process, as leaving a `with` block does.
    """

    def __init__(
        self, *arguments, module="tabkiln", folder=".", variables=None, log=None, before=None
    ):
        reader, writer = _CONTEXT.Pipe(duplex=False)
        command = [module, *map(str, arguments)]
        environment = os.environ | (variables or {})
        self._process = _CONTEXT.Process(
            target=_run, args=(command, os.path.abspath(folder), environment, log, writer, before)
        )
        with reader, writer:
            self._process.start()
            self.output = os.fdopen(os.dup(reader.fileno()))
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.kill()
        self.wait()
        self.output.close()

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        """Return the exit status, or None if the process outlasts the timeout."""
        self._process.join(timeout)
        return self.poll()

    def finish(self):
        """Return the exit status and all the output that is still unread."""
        output = self.output.read()
        return self.wait(), output

    def send_signal(self, number):
        os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


def _run(command, folder, environment, log, pipe, before):
    """Become the command, in the new process."""
    assert "tests.preloaded" in sys.modules, "multiprocessing hides an ImportError there"
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) if log else pipe.fileno()
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    pipe.close()
    sys.stdout, sys.stderr = (os.fdopen(stream, "w", buffering=1) for stream in (1, 2))
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    # A shell that runs the tests in the background has them ignore SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if before:
        before()
    sys.argv = command
    runpy.run_module(command[0], run_name="__main__", alter_sys=True)
