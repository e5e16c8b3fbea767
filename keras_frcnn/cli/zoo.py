"""`keras-frcnn zoo`: lists the trained models."""

import argparse
import json

from keras_frcnn import zoo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", choices=zoo.names(), help="print this model's card")
    parser.add_argument("--json", action="store_true", help="print a JSON list instead")


def run(arguments: argparse.Namespace) -> None:
    if arguments.name and not arguments.json:
        print(zoo.card_path(arguments.name).read_text(encoding="utf-8"), end="")
        return
    models = [
        {
            "name": name,
            **zoo.headline(name),
            "megabytes": round(zoo.weights_path(name).stat().st_size / 1e6, 1),
        }
        for name in ([arguments.name] if arguments.name else zoo.names())
    ]
    if arguments.json:
        print(json.dumps(models))
        return
    print(f"{'Name':14}{'Test set':10}{'VOC07 mAP':>10}{'AP':>7}{'AP50':>7}{'MB':>6}{'ms':>7}  Finds")
    row = (
        "{name:14}{test_set:10}{voc07_map:10.3f}{ap:7.3f}{ap50:7.3f}{megabytes:6.1f}{tflite_ms:7.1f}  {finds}"
    )
    for model in models:
        print(row.format(**model))
    print("\nms: one photo through float32 TFLite on two CPU cores. `keras-frcnn zoo NAME` prints a card.")
