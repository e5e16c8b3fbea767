"""Trains a model of the zoo, packs it into `saved_models/`, scores that file, and writes its card.

    python scripts/build_zoo.py NAME DATA RUN

RUN is the training run's folder: an interrupted run goes on, and a finished one is only packed.
"""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml
from measuring import THREADS, median_ms, parser_of

import keras_frcnn as frcnn
from keras_frcnn import zoo
from keras_frcnn.data.loading import load_evaluation_data
from keras_frcnn.models.packing import pack
from keras_frcnn.runtime import LiteDetector
from keras_frcnn.training.run_folder import RunFolder

_MOBILENET = (
    "The trunk began as `timm/mobilenetv4_conv_small.e2400_r224_in1k` (Apache 2.0), which was trained on "
    "ImageNet-1k; ImageNet's terms allow its pictures for non-commercial research. No teacher model was used."
)


@dataclass(frozen=True)
class Recipe:
    finds: str
    test_set: str
    source: str
    limits: str
    options: dict
    pretraining: str = _MOBILENET


RECIPES = {
    "mobile_bccd": Recipe(
        finds="red cells, white cells and platelets in blood smears",
        test_set="BCCD",
        source="[BCCD](https://github.com/Shenggan/BCCD_Dataset), labelled by cosmicad and akshaylamba (MIT)",
        limits="The photos have one stain and one magnification. Many red cells in them have no label, so "
        "the model misses some too, and its counts are not blood counts. It is not for diagnosis.",
        options={"model": "mobile", "split": "trainval", "minutes": 5},
    ),
}

_CARD = """---
{headline}---

# {name}

`mobile` at {size[0]}x{size[1]}. It finds {recipe.finds}.

```bash
keras-frcnn detect {name} photo.jpg --out drawn
```

## Figures

Those above and below come from the shipped file, on all {images} test images. `tflite_ms` is the median
time from pixels to boxes through a float32 TFLite export, on {threads} cores ({processor}).

| Class | Objects | AP | AP50 |
|---|---|---|---|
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

This is `keras-frcnn train DATA {options}`, which saw {seen:,} images.
A run in minutes follows the clock, so it does not repeat exactly.
"""


def write_card(name: str, data: str, images_seen: int) -> None:
    recipe, model, test = RECIPES[name], frcnn.load_model(name), load_evaluation_data(data, split="test")
    figures = frcnn.evaluate(model, test)
    with tempfile.TemporaryDirectory() as folder:
        lite = LiteDetector(frcnn.export(model, Path(folder, "model.tflite")).path, THREADS)
        milliseconds = median_ms(lite.detect, [record.read() for record in test.records[:50]] * 3)
    headline = {"finds": recipe.finds, "test_set": recipe.test_set, "classes": list(model.classes)}
    headline |= {key: round(figures[key], 3) for key in ("ap", "ap50", "voc07_map")}
    card = _CARD.format(
        headline=yaml.safe_dump(headline | {"tflite_ms": round(milliseconds, 1)}, sort_keys=False),
        name=name,
        recipe=recipe,
        size=model.config.image.size,
        images=len(test),
        rows="\n".join(
            "| {name} | {objects} | {ap:.3f} | {ap50:.3f} |".format(**row) for row in figures["per_class"]
        ),
        options=" ".join(f"--{key} {value}" for key, value in recipe.options.items()),
        seen=images_seen,
        threads=THREADS,
        processor=re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0],
    )
    zoo.card_path(name).write_text(card, encoding="utf-8")


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("data")
    parser.add_argument("run")
    name, data, run = vars(parser.parse_args()).values()
    trained = frcnn.train(data, run, resume=True, **RECIPES[name].options)
    pack(frcnn.load_model(trained), zoo.weights_path(name))
    write_card(name, data, RunFolder(run).read_state()[0].images)


if __name__ == "__main__":
    main()
