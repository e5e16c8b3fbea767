"""`large_coco` beside its teacher, on the same photos and the same engine: OpenVINO in its fastest floats.

    python scripts/compare_with_detr.py COCO OUT [--every 6]

DETR runs at its published size. Its answers stay in OUT, so an interrupted run goes on.
"""

from pathlib import Path

from measuring import THREADS, median_ms, parser_of
from peers.detr import Detr

import keras_frcnn as frcnn
from keras_frcnn.evaluation.coco import average_precision
from keras_frcnn.runtime import OpenVinoDetector
from keras_frcnn.training.teacher_labels import ask_teacher

_TIMED_PHOTOS = 20


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("coco")
    parser.add_argument("out", type=Path)
    parser.add_argument("--every", type=int, default=1, help="score one photo in so many")
    coco, out, every = vars(parser.parse_args()).values()
    out.mkdir(parents=True, exist_ok=True)
    ours = OpenVinoDetector(frcnn.export("large_coco", out / "large_coco.onnx").path, THREADS, exact=False)
    models = {"large_coco": ours, "detr": Detr()}
    records = frcnn.load_dataset(coco, "val").with_classes(ours.classes).records[::every]
    found = {name: ask_teacher(model, records, 0.0, out / f"{name}.jsonl") for name, model in models.items()}
    photos = [record.read() for record in records[:_TIMED_PHOTOS]]
    print(f"On {len(records)} photos and {THREADS} cores:")
    for name, model in models.items():
        scores = average_precision(records, found[name], len(ours.classes))
        milliseconds = median_ms(model.detect, photos)
        print(f"{name}: AP {scores['ap']:.3f}, AP50 {scores['ap50']:.3f}, {milliseconds:.0f} ms")


if __name__ == "__main__":
    main()
