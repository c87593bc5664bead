"""A helper process, so that one slow library loads on a second core while this process loads the others."""

import gc
import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from forecasting.errors import Unavailable

T = TypeVar("T")

_helpers: dict[str, tuple[Connection, list[str]]] = {}


def _serve(connection: Connection, module: str) -> None:
    """Answer calls until the other end closes, as it does however that process ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()
    import_module(module).warm_up()
    gc.freeze()
    gc.enable()
    with suppress(EOFError, OSError):
        while True:
            connection.send("ready")
            function, arguments = connection.recv()
            try:
                answer: tuple[Any, Exception | None] = function(*arguments), None
            except Exception as error:
                answer = None, error
            connection.send(answer)


@contextmanager
def helper(module: str, meanwhile: Sequence[str] = ()) -> Iterator[None]:
    """Within the block, `call` runs the functions of `module` in a process that starts with its `warm_up()`.

    A call that would have to wait for that imports the modules `meanwhile` instead.
    """
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs, module), daemon=True)
    process.start()
    theirs.close()
    _helpers[module] = ours, list(meanwhile)
    try:
        yield
    finally:
        del _helpers[module]
        idle = ours.poll()
        ours.close()
        process.join(5 if idle else 0)
        process.kill()
        process.join()


def call(function: Callable[..., T], *arguments: Any) -> T:
    """The function's result, from its module's helper if there is one."""
    if function.__module__ not in _helpers:
        return function(*arguments)
    connection, meanwhile = _helpers[function.__module__]
    while meanwhile and not connection.poll():
        import_module(meanwhile.pop(0))
    try:
        connection.recv()
        connection.send((function, arguments))
        result, error = connection.recv()
    except (EOFError, OSError):
        raise Unavailable("A helper process ended, perhaps for lack of memory. Run again.") from None
    if error:
        raise error
    return result
