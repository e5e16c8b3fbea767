"""Frozen dataclasses of settings, checked against their type annotations when they are made."""

import dataclasses
import difflib
import functools
import math
import numbers
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from keras_frcnn.errors import InputError


class Within(NamedTuple):
    """The limits of a number, both allowed."""

    low: float
    high: float = math.inf

    def __str__(self) -> str:
        return f"of at least {self.low:g}" if self.high == math.inf else f"from {self.low:g} to {self.high:g}"


class Checked:
    """A base that refuses a wrong value by its field's name, and stores lists and NumPy's numbers plainly."""

    def __post_init__(self) -> None:
        for name, kind in _fields(type(self)).items():
            value = getattr(self, name)
            try:
                object.__setattr__(self, name, _as_kind(value, kind))
            except TypeError:
                raise InputError(f"{name} must be {_in_words(kind)}, not {value!r}.") from None


def changed[Part](settings: Part, fields: Mapping[str, Any]) -> Part:
    """A copy with these fields changed."""
    refuse_unknown(fields, _fields(type(settings)))
    return dataclasses.replace(settings, **fields)  # type: ignore[type-var]


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, cutoff=0.4) or known
            raise InputError(f"There is no setting {name!r}. Did you mean {' or '.join(close)}?")


_fields: Callable[[Any], dict[str, Any]] = functools.cache(
    functools.partial(typing.get_type_hints, include_extras=True)
)


def _as_kind(value: Any, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        value, limits = _as_kind(value, arguments[0]), arguments[1]
        fits = limits.low <= value <= limits.high
    elif origin in (typing.Union, types.UnionType):  # Always with None.
        return None if value is None else _as_kind(value, arguments[0])
    elif origin is Literal:
        fits = value in arguments
    elif origin is tuple:
        kinds = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        value, fits = tuple(map(_as_kind, value, kinds, strict=False)), len(value) == len(kinds)
    elif kind in (int, float):
        fits = isinstance(value, numbers.Real) and math.isfinite(value) and kind(value) == value
        value = fits and (int if kind is int or isinstance(value, numbers.Integral) else float)(value)
    else:
        fits = isinstance(value, kind)
    if not fits:
        raise TypeError
    return value


def _in_words(kind: Any) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return f"{_in_words(arguments[0])} {arguments[1]}"
    if origin in (typing.Union, types.UnionType):
        return f"{_in_words(arguments[0])}, or None"
    if origin is Literal:
        return f"one of {', '.join(map(repr, arguments))}"
    if origin is tuple:
        count = "" if arguments[-1] is ... else f"{len(arguments)} "
        return f"a list of {count}values, each {_in_words(arguments[0])}"
    return {int: "a whole number", float: "a number", bool: "True or False"}.get(kind, f"a {kind.__name__}")
