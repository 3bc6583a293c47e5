"""Regions and counter sets: how much work a stretch of Python did.

    with tallyho.region("solve"):   # its table is printed at exit, or joins `tallyho stat`'s
        solve()

    with tallyho.Counters("instructions,cpu-time") as counters:
        solve()
    print(counters.read())
"""
import functools
from collections.abc import Callable
from typing import Literal, NamedTuple, ParamSpec, TypeVar

from . import _native
from ._native import Error, add_events, clear, save, work

__all__ = [
    "Counters", "Error", "Event", "Region", "add_events", "clear", "region", "report", "save", "work",
]
__version__: str = _native.version

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Set = TypeVar("_Set", bound="Counters")

# In the order of the header's enums.
_FORMATS = ("table", "json", "csv", "markdown")
_TRANSLATE = (None, "auto", "always", "never")


def _number_of(what: str, word: str | None, choices: tuple[str | None, ...]) -> int:
    if word not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {word!r}")
    return choices.index(word)


class Region(_native.Region):
    """A named stretch of code, for `with` or as a decorator. Threads may share one."""

    __slots__ = ()

    def __call__(self, function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        import inspect  # It takes longer to load than all the rest.

        kinds: list[Callable[[object], bool]] = [
            inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction,
        ]
        if any(is_kind(function) for is_kind in kinds):
            raise TypeError(
                f"a call of {function!r} returns before its work is done; "
                "put `with tallyho.region(NAME):` inside it, between any yields and awaits"
            )

        @functools.wraps(function)
        def measured(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
            with self:
                return function(*arguments, **keywords)

        return measured


region: Callable[[str], Region] = functools.cache(Region)
"""The region of that name. A call runs no Python code after the first."""


def report(format: Literal["table", "json", "csv", "markdown"] = "table") -> str:
    """The regions so far, from all threads."""
    return _native.report(_number_of("format", format, _FORMATS))


class Event(NamedTuple):
    """Where a set's count comes from."""

    name: str
    source: str
    """"hardware", "translated", "modelled", "kernel", "clock", "estimated" or "unavailable"."""
    unit: str
    """"ns", "bytes", or "" for a plain count."""
    note: str
    coverage: float
    """The share of the time that it was counted. Below 1 the count is scaled."""
    under_translation: bool


class Counters(_native.Counters):
    """Counts events on the thread that makes it. `with` counts its block, and then closes the set."""

    __slots__ = ()

    def __new__(
        cls: type[_Set], events: str, *, allow_unavailable: bool = False, start_stopped: bool = False,
        translate: Literal["auto", "always", "never"] | None = None, cache_model: str | None = None,
    ) -> _Set:
        when = _number_of("translate", translate, _TRANSLATE)
        return super().__new__(cls, events, allow_unavailable, start_stopped, when, cache_model)

    def describe(self) -> dict[str, Event]:
        """Where each count comes from, under the names that read() has."""
        return {fields[0]: Event(*fields) for fields in self._describe()}
