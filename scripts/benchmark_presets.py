"""The presets on users' own kind of data, with no option but the model and the time, as a table for the docs.

    python scripts/benchmark_presets.py OUT AQUARIUM CIRCUITS ... [--models mobile large]
    python scripts/benchmark_presets.py OUT AQUARIUM --distil

Each set is a folder with `train` and `valid` splits. Scores are on `valid`, where a run picks its best epoch.
--distil keeps the labels of every fifth training photo. On those it trains `large` and `mobile`, and then a
`mobile` that also learns from `large`, on the other photos. A finished run in OUT is not repeated.
"""

from pathlib import Path
from typing import Any

from benchmark_accuracy import Figures, trained
from measuring import THREADS, median_ms, parser_of, peak_gigabytes

import keras_frcnn as frcnn


def train_and_score(out: Path, folder: Path, is_fifth: bool, options: dict[str, Any]) -> Figures:
    from keras_frcnn.training.run_folder import RunFolder

    train, valid = (frcnn.load_dataset(folder, split) for split in ("train", "valid"))
    labelled = train.subset(range(0, len(train), 5 if is_fifth else 1))
    options |= {"unlabelled": train} if "teacher" in options else {}
    path = frcnn.train(labelled, out, val=valid, resume=RunFolder(out).checkpoint.exists(), **options)
    gigabytes, state, model = peak_gigabytes(), RunFolder(out).read_state()[0], frcnn.load_model(path)
    scores = frcnn.evaluate(model, valid)
    return {
        **{name: scores[name] for name in ("ap", "ap50")},
        "minutes": state.seconds / 60,
        "gigabytes": gigabytes,
        "ms": median_ms(model.detect, [record.read() for record in valid.records[:20]]),
        **dict(zip(("height", "width"), model.config.image.size, strict=True)),
    }


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--models", nargs="+", default=["mobile", "large"])
    parser.add_argument("--minutes", type=float, help="of each of the --models, if not its default")
    parser.add_argument("--distil", action="store_true")
    parser.add_argument("--teacher-minutes", type=float, default=10)
    arguments = parser.parse_args()
    print(f"On {THREADS} cores:\n")
    print(
        "| Set | Model | Minutes | Image size | AP | AP50 | Peak GB | ms in `detect` |"
        + "\n"
        + "|---" * 8
        + "|"
    )
    for folder in arguments.sets:
        out = arguments.out / folder.name / ("fifth" if arguments.distil else "all")
        runs: dict[str, dict] = {
            name: {"model": name, "minutes": arguments.minutes} for name in arguments.models
        }
        if arguments.distil:
            teacher = {"model": "large", "minutes": arguments.teacher_minutes}
            runs = {"teacher": teacher, "alone": {}, "student": {"teacher": out / "teacher"}}
        for name, options in runs.items():
            row = "{minutes:.0f} | {height}x{width} | {ap:.3f} | {ap50:.3f} | {gigabytes:.1f} | {ms:.0f}"
            figures = trained(train_and_score, out / name, folder, arguments.distil, options)
            print(f"| {folder.name} | {name} | {row.format(**figures)} |", flush=True)


if __name__ == "__main__":
    main()
