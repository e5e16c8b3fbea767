"""Which start a preset fine-tunes best from.

    python scripts/compare_starts.py OUT AQUARIUM CIRCUITS ... [--starts mobile_coco imagenet]

This chooses a default, so it reads only each set's `train` split, and scores on a quarter of that.
Every start sees equally many pictures. A finished run in OUT is not repeated.
"""

import statistics
from pathlib import Path

from benchmark_accuracy import Figures, trained
from measuring import parser_of

import keras_frcnn as frcnn

_HELD_OUT_EVERY = 4


def train_and_score(out: Path, folder: Path, model: str, start: str, pictures: int) -> Figures:
    from recipes.stages import held_out

    data, val = held_out(frcnn.load_dataset(folder, "train"), _HELD_OUT_EVERY)
    epochs = max(1, round(pictures / len(data)))
    path = frcnn.train(data, out, model=model, weights=start, val=val, epochs=epochs, overwrite=True)
    scores = frcnn.evaluate(path, val)
    return {name: scores[name] for name in ("ap", "ap50")}


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--model", default="mobile")
    parser.add_argument("--starts", nargs="+", default=["mobile_coco", "mobile_voc"])
    parser.add_argument("--pictures", type=int, default=1400, help="to train on, rounded to whole epochs")
    out, sets, model, starts, pictures = vars(parser.parse_args()).values()
    print("| Start |", *(f"{folder.name} |" for folder in sets), "Mean |\n" + "|---" * (len(sets) + 2) + "|")
    for start in starts:
        runs = [
            trained(train_and_score, out / folder.name / model / start, folder, model, start, pictures)
            for folder in sets
        ]
        mean = {name: statistics.mean(run[name] for run in runs) for name in ("ap", "ap50")}
        print(f"| {start} |", *("{ap:.3f} / {ap50:.3f} |".format(**run) for run in (*runs, mean)), flush=True)


if __name__ == "__main__":
    main()
