import os
from collections.abc import Mapping
from typing import Literal, SupportsIndex, TypeVar

_Set = TypeVar("_Set", bound="Counters")

version: str


class Error(OSError):
    """A failure of the library. `strerror` has the cause and the remedy."""


class Region:
    def __init__(self, name: str) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...
    def begin(self) -> None: ...
    def end(self) -> None: ...


class Counters:
    def __new__(
        cls: type[_Set], events: str, allow_unavailable: bool, start_stopped: bool, translate: int,
        cache_model: str | None, /,
    ) -> _Set: ...

    def __enter__(self: _Set) -> _Set: ...
    def __exit__(self, *exception: object) -> None: ...
    def close(self) -> None: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def reset(self) -> None: ...
    def _describe(self) -> tuple[tuple[str, str, str, str, float, bool], ...]: ...

    def read(self) -> dict[str, int | None]:
        """The totals, or the last ones if the set is closed. None is a count that is not known."""

    def difference(self) -> dict[str, int | None]:
        """The counts since the last call."""

    def metric(self, name: str, counts: Mapping[str, int | None] | None = None, /) -> float | None:
        """A metric such as "ipc", of these counts or else the totals. None if they do not give it."""


def work(
    flops: SupportsIndex | float = 0, bytes: SupportsIndex | float = 0, *,
    precision: Literal["double", "single"] = "double", threads: int = 1,
) -> None:
    """Declares work done in the innermost region."""


def add_events(events: str, /) -> None:
    """Counts these in every region. Call it before the first."""


def save(path: str | bytes | os.PathLike[str] | os.PathLike[bytes], /) -> None:
    """Saves the regions so far, for `tallyho report` and `tallyho diff`."""


def clear() -> None:
    """Forgets the figures of all regions."""


def report(format: int, /) -> str: ...
