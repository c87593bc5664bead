"""The command line, run in this process so that tests pay for the imports once."""

import io
import json
import logging
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from forecasting.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def run_cli(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True), io.StringIO()
    logger = logging.getLogger("forecasting")
    try:
        with redirect_stdout(out), redirect_stderr(err):
            status = main([str(argument) for argument in arguments])
    except SystemExit as usage:
        status = usage.code
    finally:
        logger.handlers, logger.propagate = [], True
    return Result(status, out.buffer.getvalue().decode(), err.getvalue())
