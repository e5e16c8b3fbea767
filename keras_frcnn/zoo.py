"""The trained models that ship with the package. Each is a weight file and a card in `saved_models/`."""

from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent
# A wheel holds the folder inside the package, and a clone beside it.
FOLDER = (_PACKAGE if (_PACKAGE / "saved_models").is_dir() else _PACKAGE.parent) / "saved_models"


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.safetensors"))


def weights_path(name: str) -> Path:
    return FOLDER / f"{name}.safetensors"


def card_path(name: str) -> Path:
    return FOLDER / f"{name}.md"


def headline(name: str) -> dict[str, Any]:
    """The YAML block that opens the model's card: what it finds, how well and how fast."""
    import yaml

    return yaml.safe_load(card_path(name).read_text(encoding="utf-8").split("---\n")[1])
