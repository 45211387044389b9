"""The command line: parse, call, print."""

import atexit
import gc
import io
import os
import sys

from teamsignals.core.errors import TeamSignalsError, describe_os_error
from teamsignals.core.limits import GC_THRESHOLDS


def main() -> None:
    """Run a command. What the user can fix is one message and exit status 2, with no traceback."""
    # Our threads keep the cores busy; a second pool for matrix products would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe's code page lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(*GC_THRESHOLDS)
    atexit.register(gc.freeze)  # collecting the libraries' objects at exit takes half a second
    from teamsignals.cli.commands import app
    from teamsignals.cli.printing import warn

    try:
        app(prog_name="teamsignals")
    except TeamSignalsError as error:
        warn(str(error))
        sys.exit(2)
    except OSError as error:
        warn(describe_os_error(error))
        sys.exit(2)
