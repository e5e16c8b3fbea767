"""Annotation files as text, JSON, XML or YAML, within limits, with errors that name the file."""

import contextlib
import gc
import json
import os
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree import ElementTree

import yaml

from keras_frcnn.errors import InputError

MAX_FILE_BYTES = 2 * 10**9
MAX_YAML_BYTES = 2 * 10**6
MAX_DEPTH = 200  # Of XML. JSON and YAML stop at Python's recursion limit, which is deeper.


def read_text(path: str, limit: int = MAX_FILE_BYTES) -> str:
    with _naming_errors(path, "text"):
        text = _read_bytes(path, limit).decode("utf-8-sig")
    if "\0" in text:
        raise InputError(f"{path}: holds zero bytes, so it is half-written or not UTF-8 text")
    return text


def read_lines(path: str) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), 1)
    return [(row, line) for row, line in lines if line]


def read_json(path: str, object_hook: Callable[[dict], Any] | None = None) -> Any:
    with _naming_errors(path, "JSON"):
        return json.loads(_read_bytes(path), object_hook=object_hook)


def read_yaml(path: str) -> Any:
    """Every scalar stays text, so that classes named `no` or `010` keep their names."""
    with _naming_errors(path, "YAML"):
        return yaml.load(_read_bytes(path, MAX_YAML_BYTES), yaml.BaseLoader)


def read_xml(path: str) -> ElementTree.Element:
    """The root element, with every tag in lower case and out of its namespace."""
    with _naming_errors(path, "XML"):
        root = ElementTree.fromstring(_read_bytes(path).lstrip())
        level = [root]
        for _ in range(MAX_DEPTH):
            for element in level:
                element.tag = element.tag.rpartition("}")[2].lower()
            if not (level := [child for element in level for child in element]):
                return root
        raise RecursionError


def _read_bytes(path: str, limit: int = MAX_FILE_BYTES) -> bytes:
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise InputError(f"{path}: larger than the limit of {limit // 10**6:,} MB")
        return file.read()


@contextlib.contextmanager
def _naming_errors(path: str, language: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except RecursionError:
        raise InputError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8 text; save the file as UTF-8") from None
    except (ValueError, LookupError, ElementTree.ParseError, yaml.YAMLError) as error:
        raise InputError(f"{path}: not valid {language}: {' '.join(str(error).split())}") from None


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Reading makes millions of objects and no cycles; Python's search for cycles would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
