"""The notebook or folder that a request is about, and the home in which its runs are kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from nbgate.client import Client
from nbgate.core.errors import BadInput
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.wording import Wording
from nbgate.files import read_notebook
from nbgate.runs.home import Home
from nbgate.runs.kernel_link import FromKernel, KernelLink


def saved_notebook(path: Path) -> Notebook:
    """Return the notebook in a file, or an empty one if that cannot be read."""
    try:
        return _read(path, path.stat().st_ctime_ns)
    except OSError:
        return Notebook(())


@lru_cache(maxsize=16)  # Each look at the panel would otherwise read the whole notebook.
def _read(path: Path, _changed: int) -> Notebook:
    try:
        return read_notebook(path)
    except BadInput:
        return Notebook(())


@dataclass
class Place:
    """Where one request comes from."""

    root: Path  # The server's folder.
    path: Path  # Absolute, and under `root`.
    variables: Mapping[str, str]  # The environment that a kernel of this notebook starts with.
    link: KernelLink | None = None  # While the notebook has a kernel.
    python: str = ""  # The one that its kernelspec names by path.

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def saved(self) -> Notebook:
        return saved_notebook(self.path)

    @cached_property
    def kernel(self) -> FromKernel:
        """What the notebook's kernel said last, which may have been before a restart."""
        return self.link.read(FromKernel) if self.link else FromKernel()

    @cached_property
    def home(self) -> Home:
        """The home that the kernel uses, or else the one that it would find."""
        return Home(
            near=None if self.path.is_dir() else self.path,
            folder=Path(self.kernel.folder or self.folder),
            variables={**self.variables, **self.kernel.environment},
        )

    @cached_property
    def client(self) -> Client:
        return Client(self.home)

    @property
    def wording(self) -> Wording:
        """How to word a way on for a person at this notebook."""
        return self.home.wording.for_a_notebook()

    def close(self) -> None:
        """Close the ledger, if it was opened."""
        if "home" in vars(self):
            self.home.close()
