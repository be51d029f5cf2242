"""A run's folder. The same job resumes there, and no job ever destroys another's work."""

import itertools
import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import filelock
import msgspec

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import is_hidden, is_run_file

Settings = TypeVar("Settings", bound=msgspec.Struct)

SET_ASIDE = "previous-"
VIEWS = ("front.png", "report.html", "mistakes.png")  # made from a run, so they go where it goes


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold a folder against other processes. The system frees the lock however this process ends."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise SparsightError(f"another process is working in {folder}; wait for it, or choose another folder") from None
    except OSError as error:
        raise SparsightError(f"cannot write to {folder}: {error.strerror}") from error
    try:
        for abandoned in folder.glob(".*.draft.*"):
            abandoned.unlink()
        yield
    finally:
        lock.release()


def set_aside(folder: Path, files: Iterable[Path]) -> None:
    """Move earlier work into a new sub-folder."""
    places = (folder / f"{SET_ASIDE}{number}" for number in itertools.count(1))
    aside = next(place for place in places if not place.exists())
    aside.mkdir()
    for file in files:
        file.rename(aside / file.name)
    logging.getLogger("sparsight").warning("Starting again. The earlier work is now in %s", aside)


class RunFolder:
    """Decides whether a job resumes or starts anew. Nothing on disk changes until `opened`.

    `marker` is the first file that this kind of job saves. `restart` always starts anew. `force` still resumes the same
    job, and starts anew only where the folder would be refused.
    """

    def __init__(self, path: Path, marker: str, *, force: bool = False, restart: bool = False) -> None:
        self.path = path
        self._may_start_anew = force or restart
        self.resuming = not restart and (path / marker).is_file()
        if self.resuming:
            return
        self.require_same(not self._run_files(), "that another command made")
        others = [file for file in self._files() if not is_hidden(file.name) and not file.name.startswith(SET_ASIDE)]
        require(
            self._may_start_anew or not others,
            f"{path} holds other files, and no run; choose another folder, or pass --force to put the run among them",
        )

    def _files(self) -> list[Path]:
        return sorted(self.path.iterdir()) if self.path.is_dir() else []

    def _run_files(self) -> list[Path]:
        return [file for file in self._files() if is_run_file(file)]

    def require_same(self, same: bool, difference: str = "on different data") -> None:
        """Unless `same`, the stored run is another job's."""
        require(
            same or self._may_start_anew,
            f"{self.path} holds a run {difference}; choose another folder, "
            "or pass --restart to set that run aside and start again",
        )
        self.resuming = self.resuming and same

    def settings(
        self, stored: Settings | None, make: Callable[[Settings | None], Settings], free: Collection[str] = ()
    ) -> Settings:
        """A run that resumes keeps the settings that are not given, and only those in `free` may differ.

        `make` lays the given options over the stored settings, or over the defaults for None.
        """
        if stored is None or not self.resuming:
            return make(None)
        asked = make(stored)
        for name in stored.__struct_fields__:
            old, new = getattr(stored, name), getattr(asked, name)
            self.require_same(old == new or name in free, f"with {name} = {old}, not {new}")
        return asked if self.resuming else make(None)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Lock the folder. A run that is not resumed moves into a sub-folder, where it still opens as a run."""
        with exclusive(self.path):
            if not self.resuming and self._run_files():
                self.require_same(False, "that another process has just made")
                set_aside(self.path, [file for file in self._files() if is_run_file(file) or file.name in VIEWS])
            yield
