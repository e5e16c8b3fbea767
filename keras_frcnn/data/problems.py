"""What is wrong with a data set, and where."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from keras_frcnn.errors import InputError

logger = logging.getLogger(__name__)

BROKEN = "broken file"


@dataclass(frozen=True)
class Problem:
    """One finding. Only a broken file stops training; the rest say what was done about them."""

    kind: str
    file: str  # Empty for a finding about the whole set.
    message: str
    row: int | None = None  # From 1: the line of a text file, or the place among a file's objects.

    def __str__(self) -> str:
        place = self.file if self.row is None else f"{self.file}, row {self.row}"
        return f"{place}: {self.message}" if place else self.message

    @classmethod
    def broken(cls, file: object, error: Exception) -> Problem:
        return cls(BROKEN, str(file), str(error).removeprefix(f"{file}: "))


def summarize(problems: Iterable[Problem]) -> list[str]:
    """A line for each kind of problem: how many there are, and the first."""
    problems = list(problems)
    first = {problem.kind: problem for problem in reversed(problems)}
    counts = Counter(problem.kind for problem in problems)
    return [f"{kind} ({count}): {first[kind]}" for kind, count in counts.items()]


def log_problems(problems: Iterable[Problem]) -> None:
    for line in summarize(problems):
        logger.warning("%s", line)


def refuse_broken(problems: Iterable[Problem]) -> None:
    """Raises InputError if any file is broken."""
    broken = [problem for problem in problems if problem.kind == BROKEN]
    others = list(dict.fromkeys(problem.file for problem in broken))[1:]
    if others:
        more = f" and {len(others) - 3} more, which `check` lists" if len(others) > 3 else ""
        raise InputError(f"{broken[0]}. Also broken: {', '.join(others[:3])}{more}")
    if broken:
        raise InputError(str(broken[0]))
