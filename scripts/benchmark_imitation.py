"""What a teacher's scores and its features each give a small student, as a table for the docs.

    python scripts/benchmark_imitation.py VOC2007 OUT [--lessons boxes features]

`mobile` starts from ImageNet's trunk, at a small image size, and `resnet50_voc` teaches it.
Every fourth test photo is scored. A finished run in OUT is not repeated.
"""

import dataclasses
from pathlib import Path

from benchmark_accuracy import Figures, trained
from measuring import parser_of

import keras_frcnn as frcnn

# The epochs, and the weights of what the teacher adds. Four epochs alone take about as long as one with it.
_LESSONS: dict[str, tuple[int, dict[str, float]]] = {
    "boxes": (1, {}),
    "scores": (1, {"scores": 1.0}),
    "features": (1, {"features": 1.5}),
    "longer": (4, {}),
}


def train_and_score(out: Path, folder: Path, lesson: str) -> Figures:
    from recipes.imitation import Imitation
    from recipes.stages import held_out

    from keras_frcnn.recipes import FAST
    from keras_frcnn.training.run_folder import RunFolder

    (epochs, weights), (data, val) = _LESSONS[lesson], held_out(frcnn.load_dataset(folder, "trainval"), 12)
    model = frcnn.FasterRCNN.from_preset("mobile", data.classes, weights="imagenet", image_size=(224, 256))
    if weights:
        objective = Imitation(frcnn.load_model("resnet50_voc"), **weights)
        model.compile(recipe=dataclasses.replace(FAST, objective=objective))
    frcnn.train(data, out, model=model, val=val, epochs=epochs, batch_size=8, flip=True, overwrite=True)
    test = frcnn.load_dataset(folder, "test")
    scores = frcnn.evaluate(model, test.subset(range(0, len(test), 4)))
    minutes = RunFolder(out).read_state()[0].seconds / 60
    return {"epochs": epochs, "minutes": minutes, "ap": scores["ap"], "ap50": scores["ap50"]}


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("voc", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--lessons", nargs="+", choices=_LESSONS, default=list(_LESSONS))
    voc, out, lessons = vars(parser.parse_args()).values()
    print("| Lesson | Epochs | Minutes | AP | AP50 |\n" + "|---" * 5 + "|")
    for lesson in lessons:
        figures = trained(train_and_score, out / lesson, voc, lesson)
        print(
            f"| {lesson} |",
            "{epochs} | {minutes:.0f} | {ap:.3f} | {ap50:.3f} |".format(**figures),
            flush=True,
        )


if __name__ == "__main__":
    main()
