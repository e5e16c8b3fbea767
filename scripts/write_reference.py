"""Writes docs/reference/ from the package's own signatures and docstrings.

    python scripts/write_reference.py

A test fails while the pages are out of date, or while a public name or argument has no description.
"""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
_WIDTH = 100
_NOTICE = "<!-- Written by scripts/write_reference.py. Change the docstrings, and run it again. -->"

# For each page, its title and its modules. A module shows its `__all__`, unless names follow it.
PAGES = {
    "keras_frcnn": ("The top level", ["keras_frcnn"]),
    "config": (
        "Settings and presets",
        [
            "keras_frcnn.config ModelConfig ImageConfig BackboneConfig RpnConfig HeadConfig OutputConfig "
            "TrainingConfig",
            "keras_frcnn.presets PRESETS Preset",
        ],
    ),
    "data": (
        "Records and images",
        [
            "keras_frcnn.data.records Record",
            "keras_frcnn.data.loading load_training_data",
            "keras_frcnn.images read_image",
        ],
    ),
    "prediction": (
        "Running and drawing",
        [
            "keras_frcnn.prediction",
            "keras_frcnn.runtime",
            "keras_frcnn.tiling TiledPredictor",
            "keras_frcnn.drawing draw_boxes",
        ],
    ),
    "evaluation": ("Scoring", ["keras_frcnn.evaluation", "keras_frcnn.evaluation.coco average_precision"]),
    "layers": ("Layers", ["keras_frcnn.layers"]),
    "objectives": ("Matching, sampling and losses", ["keras_frcnn.objectives"]),
    "recipes": ("Recipes", ["keras_frcnn.recipes"]),
    "backbones": ("Backbones", ["keras_frcnn.backbones"]),
}

# A class shows its own public methods and properties, unless it is named here.
_MEMBERS = {
    "FasterRCNN": "from_preset compile fit fit_alternating evaluate predict compute_losses features detect "
    "stream find config recipe display_threshold",
    "LiteDetector": "",  # These two have the methods of `Predictor`.
    "TiledPredictor": "",
    "Record": "read",
}
_CALLED_BY_KERAS = {"build", "compute_output_spec", "from_config", "get_config", "update_step"}


@dataclass(frozen=True)
class Entry:
    """One public name."""

    name: str
    module: str
    signature: str
    arguments: tuple[str, ...]
    text: str
    is_member: bool = False

    def gaps(self) -> list[str]:
        """What its docstring lacks, or describes and should not."""
        if not self.text:
            return [self.name]
        described = set(_sections(self.text)[1].get("Args", {}))
        if "Args" not in _sections(self.text)[1] and re.search(r"(takes|with) the arguments of", self.text):
            return []
        stale = {name for name in described if name[0] != "*"} - set(self.arguments)
        return [
            f"{self.name}({name})"
            for name in (*self.arguments, *stale)
            if name in stale or name not in described
        ]


def entries(page: str) -> Iterator[Entry]:
    for line in PAGES[page][1]:
        path, *names = line.split()
        module = importlib.import_module(path)
        for name in names or module.__all__:
            value = getattr(module, name)
            if getattr(value, "__name__", None) != name:
                yield _constant(name, module)
                continue
            yield _entry(name, path, value)
            for member in _members(value) if inspect.isclass(value) else ():
                yield _entry(f"{name}.{member}", path, inspect.getattr_static(value, member), is_member=True)


def _members(kind: type) -> list[str]:
    if kind.__name__ in _MEMBERS:
        return _MEMBERS[kind.__name__].split()
    names = dict.fromkeys(node.name for node in _definition(kind).body if isinstance(node, ast.FunctionDef))
    return [name for name in names if name == "__call__" or not (name[0] == "_" or name in _CALLED_BY_KERAS)]


def _definition(value: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def _entry(name: str, module: str, value: Any, is_member: bool = False) -> Entry:
    """From the source's text, so that types and defaults read as they were written."""
    is_property = isinstance(value, property)
    node = _definition(value.fget if is_property else getattr(value, "func", inspect.unwrap(value)))
    text = ast.get_docstring(node) or ""
    if "Predictor" in map(ast.unparse, getattr(node, "bases", ())):
        text += "\n\nIt has the methods of [`Predictor`](prediction.md#predictor), such as `detect`."
    returns = f" -> {ast.unparse(node.returns)}".replace("'", "") if getattr(node, "returns", None) else ""
    if is_property or hasattr(value, "func"):
        return Entry(name, module, name + returns.replace(" ->", ":"), (), text, is_member)
    parts = _parameters(node)
    signature = f"{name}({', '.join(parts)}){returns}"
    if len(signature) > _WIDTH:
        signature = f"{name}(\n" + "".join(f"    {part},\n" for part in parts) + f"){returns}"
    arguments = tuple(re.split("[:= ]", part)[0] for part in parts if part[0] not in "*/")
    return Entry(name, module, signature, arguments, text, is_member)


def _parameters(node: Any) -> list[str]:
    if isinstance(node, ast.ClassDef):
        fields = [ast.unparse(each) for each in node.body if isinstance(each, ast.AnnAssign)]
        is_record = any("dataclass" in ast.unparse(each) for each in node.decorator_list)
        if is_record or "NamedTuple" in map(ast.unparse, node.bases):
            return fields
        return next((_parameters(each) for each in node.body if getattr(each, "name", "") == "__init__"), [])

    def written(argument: ast.arg, default: Any) -> str:
        return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")

    given = node.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    parts = list(map(written, given.args, defaults, strict=True))
    parts += [f"*{given.vararg.arg}"] if given.vararg else ["*"] * bool(given.kwonlyargs)
    parts += map(written, given.kwonlyargs, given.kw_defaults, strict=True)
    parts += [f"**{given.kwarg.arg}"] if given.kwarg else []
    return [part for part in parts if part not in ("self", "cls")]


def _constant(name: str, module: Any) -> Entry:
    """Its assignment, and the string that follows it. A package's constant lies in one of its files."""
    path = Path(module.__file__)
    for file in sorted(path.parent.glob("*.py")) if path.stem == "__init__" else [path]:
        source = file.read_text(encoding="utf-8")
        body = ast.parse(source).body
        for node, after in zip(body, [*body[1:], ast.Pass()], strict=True):
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
                text = ast.get_docstring(ast.Module([after], [])) or ""
                return Entry(name, module.__name__, ast.get_source_segment(source, node) or "", (), text)
    raise LookupError(f"{module.__name__} has no assignment to {name}")


def _sections(text: str) -> tuple[str, dict[str, dict[str, str]]]:
    """The prose, and for `Args:` and `Attributes:` what is said of each name."""
    tables = {}

    def take(match: re.Match) -> str:
        rows = re.findall(r"^    ([*\w]+): (.*(?:\n     .*)*)", match[2], re.MULTILINE)
        tables[match[1]] = {name: " ".join(words.split()) for name, words in rows}
        return ""

    prose = re.sub(r"^(Args|Attributes):\n((?:    .*\n?)+)", take, text, flags=re.MULTILINE)
    return prose, tables


def _as_markdown(entry: Entry) -> str:
    prose, tables = _sections(entry.text)
    parts = [f"{'###' if entry.is_member else '##'} `{entry.name}`"]
    if not entry.is_member:
        parts.append(f"`from {entry.module} import {entry.name}`")
    parts.append(f"```py\n{entry.signature}\n```")
    examples = []
    for paragraph in re.findall(r"```.*?```|[^\n].*?(?=\n\n|\Z)", prose.strip(), re.DOTALL):
        if paragraph.startswith(">>>"):
            examples.append(f"```pycon\n{paragraph}\n```")
        elif paragraph.startswith("    "):
            examples.append(f"```python\n{textwrap.dedent(paragraph)}\n```")
        elif paragraph.startswith("```"):
            examples.append(paragraph)
        else:
            parts.append(re.sub(r"^(Returns|Raises|Yields):\n +", r"**\1:** ", paragraph))
    for heading, rows in tables.items():
        lines = [f"| `{name}` | {words.replace('|', '&#124;')} |" for name, words in rows.items()]
        first = "Argument" if heading == "Args" else "Attribute"
        parts.append("\n".join([f"| {first} | Meaning |", "|---|---|", *lines]))
    return "\n\n".join(parts + examples)


def pages() -> dict[str, str]:
    """The text of each file, by its name."""
    texts, index = {}, ["| Page | Names |", "|---|---|"]
    for page, (title, _) in PAGES.items():
        found = list(entries(page))
        texts[f"{page}.md"] = [f"# {title}", "[All names](README.md)", *map(_as_markdown, found)]
        names = [entry.name for entry in found if not entry.is_member]
        links = ", ".join(f"[`{name}`]({page}.md#{name.lower()})" for name in names)
        index.append(f"| [{title}]({page}.md) | {links} |")
    texts["README.md"] = [
        "# Reference",
        "Every public name, with its signature. The examples take `import keras_frcnn as frcnn` and "
        "`import tensorflow as tf` as given, and a `model` and its `data`.\n"
        "The letters in shapes such as [B, R, 4] are explained in "
        "[the map of the code](../map.md#shapes).",
        "\n".join(index),
    ]
    return {name: "\n\n".join([_NOTICE, *parts]) + "\n" for name, parts in texts.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file_name, content in pages().items():
        (FOLDER / file_name).write_text(content, encoding="utf-8")
    for missing in (gap for page in PAGES for entry in entries(page) for gap in entry.gaps()):
        print("The docstring does not match:", missing)
