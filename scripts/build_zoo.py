"""Trains a model of the zoo, packs it into `saved_models/`, scores that file, and writes its card.

    python scripts/build_zoo.py NAME DATA RUN

RUN is the training run's folder: an interrupted run goes on, and a finished one is only packed.
Once RUN holds the scores, in zoo.json, only the card is written again.
For the VOC and COCO models, DATA is a folder as saved_models/README.md describes it.
"""

import json
from pathlib import Path

from measuring import parser_of
from recipes.cards import measure, write_card
from recipes.catalog import RECIPES
from recipes.everyday import Everyday

import keras_frcnn as frcnn
from keras_frcnn import zoo
from keras_frcnn.models.packing import pack


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path)
    name, data, run = vars(parser.parse_args()).values()
    recipe, record = RECIPES[name], run / "zoo.json"
    if not record.exists():
        if recipe.train:
            model = recipe.train(Everyday(data), run)
        else:
            model = frcnn.load_model(frcnn.train(data, run, resume=True, **recipe.options))
        pack(model, zoo.weights_path(name), recipe.published_trunk)
        record.write_text(json.dumps(measure(name, recipe, data, run)))
    write_card(name, recipe, json.loads(record.read_text()), data)


if __name__ == "__main__":
    main()
