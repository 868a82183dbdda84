"""The entry point: finds the commands, and turns errors into one line and an exit status."""

import gc
import importlib
import io
import logging
import pkgutil
import signal
import sys


def main() -> None:
    # A reload that comes while the libraries load must not end the service, and has nothing to do:
    # the settings are read only afterwards.
    if sys.argv[1:2] == ["serve"]:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # The libraries load a great many objects that last, which the collector would keep visiting.
    gc.set_threshold(100_000)
    # Like Ctrl-C, so that drafts, folders and child processes are cleared away.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # An ASCII terminal must not cost the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="rtpredict: %(message)s")
    logging.getLogger("rtpredict").setLevel(logging.INFO)
    from rtpredict import cli
    from rtpredict.cli.app import app
    from rtpredict.spec.errors import InputError, RunError

    for module in pkgutil.iter_modules(cli.__path__, "rtpredict.cli."):
        importlib.import_module(module.name)
    try:
        app(prog_name="rtpredict")
    except (InputError, RunError, OSError) as error:
        print(f"rtpredict: error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # Nor need it visit them on the way out.
