"""A model's card, from its recipe and its measured figures."""

import re
import tempfile
from pathlib import Path

import yaml
from measuring import THREADS, median_ms

import keras_frcnn as frcnn
from keras_frcnn import zoo
from keras_frcnn.evaluation import score_detections
from keras_frcnn.runtime import LiteDetector
from keras_frcnn.training.teacher_labels import ask_teacher
from recipes.catalog import Recipe

_CARD = """---
{headline}---

# {name}

{recipe.architecture} at {size[0]}x{size[1]}.
It finds {recipe.finds}.

```bash
keras-frcnn detect {name} photo.jpg --out drawn
```

## Figures

Those above and below come from the shipped file, on all {images:,} test images. `tflite_ms` is the median
time from pixels to boxes through a float32 TFLite export, on {threads} cores ({processor}).{int8}

| Class | Objects | AP | AP50 | VOC07 AP |
|---|---|---|---|---|
{rows}

## Data and licences

Trained on {recipe.source}.

{recipe.pretraining}

## Limits

{recipe.limits}

## Rebuilding

```bash
python scripts/build_zoo.py {name} DATA RUN
```

{method}
Training does not repeat exactly, so a rebuilt model scores a little differently.
"""
_ROW = "| {name} | {objects} | {ap:.3f} | {ap50:.3f} | {voc07_ap:.3f} |"
_INT8 = "\nOn the same images, its int8 file of {megabytes:.1f} MB has AP {ap:.3f} and AP50 {ap50:.3f}."
_INT8_ON_SOME = """
Its int8 file of {megabytes:.1f} MB has AP {ap:.3f} on {images} of them, evenly spread, where the model has \
{float_ap:.3f}."""


def measure(name: str, recipe: Recipe, data: Path, run: Path) -> dict:
    """The shipped file's scores, with those of its int8 export. A slow model's scoring can be resumed."""
    model = frcnn.load_model(name)
    test, some = recipe.test_data(data).with_classes(model.classes), slice(None, None, recipe.int8_every)
    found = ask_teacher(model, test.records, 0.0, run / "test-detections.jsonl")
    report = frcnn.export(model, run / "int8.tflite", int8=True, data=data / recipe.folder)
    int8 = frcnn.evaluate(report.path, test.subset(range(len(test))[some]))
    int8["megabytes"] = report.size_in_bytes / 1e6
    int8["float_ap"] = score_detections(test.records[some], found[some], model.classes)["ap"]
    return score_detections(test.records, found, model.classes) | {"int8": int8}


def tflite_ms(model: frcnn.FasterRCNN, test: frcnn.Dataset) -> float:
    with tempfile.TemporaryDirectory() as folder:
        lite = LiteDetector(frcnn.export(model, Path(folder, "model.tflite")).path, THREADS)
        return round(median_ms(lite.detect, [record.read() for record in test.records[:60]]), 1)


def write_card(name: str, recipe: Recipe, figures: dict, data: Path) -> None:
    model = frcnn.load_model(name)
    headline = {"finds": recipe.finds, "test_set": recipe.test_set, "classes": list(model.classes)}
    headline |= {key: round(figures[key], 3) for key in ("ap", "ap50", "voc07_map")}
    headline |= {"tflite_ms": tflite_ms(model, recipe.test_data(data))}
    options = " ".join(f"--{key} {value}" for key, value in recipe.options.items())
    card = _CARD.format(
        images=figures["images"],
        headline=yaml.safe_dump(headline, sort_keys=False, default_flow_style=None, width=110),
        name=name,
        recipe=recipe,
        size=model.config.image.size,
        rows="\n".join(_ROW.format(**row) for row in figures["per_class"]),
        int8=(_INT8 if recipe.int8_every == 1 else _INT8_ON_SOME).format(**figures["int8"]),
        method=recipe.method.format(command=f"`keras-frcnn train DATA {options}`"),
        threads=THREADS,
        processor=re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0],
    )
    zoo.card_path(name).write_text(card, encoding="utf-8")
