"""The data and the trained models that the comparisons share, and how they print."""

from dataclasses import dataclass
from pathlib import Path

from benchmark_accuracy import Figures, score, train_ours, train_torchvision, trained
from measuring import peak_gigabytes

from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.loading import load_evaluation_data, load_training_data


@dataclass(frozen=True)
class Job:
    data: str
    split: str | None
    minutes: float
    out: Path

    def folder(self, model: str, minutes: float | None = None) -> Path:
        """The layout of `benchmark_accuracy.py`, so that its runs serve here too."""
        return self.out / f"{minutes or self.minutes:g}min" / ("seed0" if model == "ours" else model)

    def trained(self, model: str, minutes: float | None = None) -> Figures:
        task = self.data, self.split, minutes or self.minutes
        if model == "yolo":
            self.trained("ours")
            return trained(_train_yolo, self.folder(model), *task, self.folder("ours"))
        return trained(
            train_ours if model == "ours" else train_torchvision, self.folder(model, minutes), *task
        )

    def training_data(self) -> Dataset:
        return load_training_data(self.data, self.split)[0]

    def test_data(self) -> Dataset:
        return load_evaluation_data(self.data)


def _train_yolo(out: Path, data: str, split: str | None, minutes: float, our_run: Path) -> Figures:
    from peers import yolo

    from keras_frcnn.training.run_folder import RunFolder

    training, validation = load_training_data(data, split)
    size = tuple(RunFolder(our_run).read_state()[1]["config"]["image"]["size"])
    rate = yolo.train(training, validation, size, 60 * minutes, out)
    figures = {"images_a_second": rate, "gigabytes": peak_gigabytes()}
    return figures | score(yolo.Detector(out, training.classes), data)


def show(name: str, figures: Figures) -> None:
    print(f"  {name:36}", "  ".join(f"{key} {value:.4g}" for key, value in figures.items()), flush=True)


def show_ratio(name: str, ratio: float) -> None:
    print(f"{ratio:6.1f}x  {name}", flush=True)
