"""The local disk: files that other users cannot read, and a clear message when it is full."""

import os
import re
import shutil
import signal
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from forecasting import settings
from forecasting.errors import ForecastingError, Unavailable

_NO_ROOM = re.compile(
    "No space left on device|Disk quota exceeded|File too large|database or disk is full|No usable temporary directory"
)
"""The words of the system, of SQLite and of `tempfile`. Libraries pass them on in errors of their own types."""


def _close_to_others(path: Path) -> None:
    """The group keeps its access only under a umask that lets it write, which is how a team shares a folder."""
    mode = stat.S_IMODE(path.stat().st_mode)
    path.chmod(mode & ~(stat.S_IRWXO if mode & stat.S_IWGRP else stat.S_IRWXO | stat.S_IRWXG))


def make_private_folder(path: Path) -> None:
    """Create a folder that other users cannot enter. Its parents follow the umask. One that exists stays as it is."""
    with suppress(FileExistsError):
        path.mkdir(mode=0o770, parents=True)
        _close_to_others(path)


def make_private_file(path: Path) -> None:
    """Create an empty file that other users cannot read. One that exists stays as it is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(mode=0o660, exist_ok=False)
        _close_to_others(path)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """`error`, then each error that was being handled when the one before it was raised."""
    while error is not None:
        yield error
        error = error.__context__


class DiskFull(Unavailable):
    """A file could not be written for lack of room."""


def _free_space() -> str:
    folders = {"the home": str(settings.home()), "the store": settings.store_address()}
    with suppress(OSError):
        folders = {"the temporary folder": tempfile.gettempdir()} | folders
    return "; ".join(
        f"{shutil.disk_usage(folder).free / 1e6:,.0f} MB in {name}, {folder}"
        for name, folder in folders.items()
        if Path(folder).is_dir()
    )


@contextmanager
def naming_a_full_disk() -> Iterator[None]:
    """Report a full disk as that, even where a library or a reader has taken it for damaged data."""
    try:
        yield
    except DiskFull:
        raise
    except Exception as error:
        foreign = (str(cause) for cause in causes(error) if not isinstance(cause, ForecastingError))
        if found := _NO_ROOM.search(" ".join(foreign)):
            raise DiskFull(
                f"A file could not be written: {found[0]}. Free now: {_free_space()}. "
                "Make room, or point TMPDIR at a larger disk: a run needs a few times the size of its source there."
            ) from None
        raise


@contextmanager
def removed_on_sigterm() -> Iterator[None]:
    """Gather the block's temporary files in one folder. SIGTERM removes it, and then ends the process.

    This is for Airflow's tasks, which otherwise go on after SIGTERM until they are killed, with no time to tidy up.
    """
    folder_before = tempfile.gettempdir()
    with tempfile.TemporaryDirectory(prefix="forecasting-", ignore_cleanup_errors=True) as folder:
        process = os.getpid()

        def stop(*_: object) -> None:
            if os.getpid() == process:  # A forked child inherits the handler, but does not own the folder.
                shutil.rmtree(folder, ignore_errors=True)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

        handler_before, tempfile.tempdir = signal.signal(signal.SIGTERM, stop), folder
        try:
            yield
        finally:
            tempfile.tempdir = folder_before
            signal.signal(signal.SIGTERM, handler_before)
