"""The command line. Nothing heavy is imported until a command needs it."""

import atexit
import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from forecasting.cli.parser import build_parser
from forecasting.errors import ForecastingError
from forecasting.services.disk import causes, naming_a_full_disk

_VALIDATING = ("run", "retrain", "forecast", "backtest", "check", "rollback")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    options = build_parser().parse_args(arguments)

    try:
        with naming_a_full_disk():
            from forecasting.cli import commands, terminal

            terminal.show_logs(logging.DEBUG if options.verbose else logging.INFO)
            getattr(commands, options.command)(options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # The reader, such as `head`, has enough.
    except (Exception, KeyboardInterrupt) as error:
        # A library may turn an interruption into an error of its own.
        if any(isinstance(cause, KeyboardInterrupt) for cause in causes(error)):
            print("Interrupted. Nothing half-written is visible; run the command again.", file=sys.stderr)
            return 1
        if not isinstance(error, ForecastingError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        return error.exit_status
    return 0


def _exit_at_once(status: int) -> None:
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


def console() -> int:
    """`main` as a process of its own, where the time goes into loading and unloading libraries."""
    command, status = build_parser().parse_args().command, 1
    # The libraries create millions of lasting objects. Frequent garbage collections would only walk them, and freeing
    # them at exit takes a second, which is skipped once every other exit handler has run.
    gc.set_threshold(200_000, 50, 100)
    atexit.register(lambda: _exit_at_once(status))
    # Like Ctrl-C, these unwind the command, which removes its temporary files and ends its helper process.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if command in _VALIDATING:
            from forecasting.services.expectations.helper_process import helper

            stack.enter_context(
                helper("forecasting.services.expectations.suites", () if command == "check" else ("torch",))
            )
        status = main()
    return status
