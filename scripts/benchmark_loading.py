"""Times `load_dataset` and measures its peak memory, on your data or on generated COCO JSON.

python scripts/benchmark_loading.py            # 10,000 and 100,000 images, 8 boxes each
python scripts/benchmark_loading.py DATA...
"""

import io
import json
import random
import tempfile
import time
from pathlib import Path

from measuring import alone, parser_of, peak_gigabytes
from PIL import Image

import keras_frcnn as frcnn

BOXES_PER_IMAGE = 8


def write_coco(folder: Path, count: int, outline_points: int) -> None:
    """A file for each image, since the loader reads every header."""
    rng, encoded = random.Random(0), io.BytesIO()
    Image.new("RGB", (320, 240)).save(encoded, "JPEG")
    (folder / "images").mkdir()
    images = [{"id": i, "file_name": f"{i:012d}.jpg", "width": 320, "height": 240} for i in range(count)]
    for image in images:
        (folder / "images" / str(image["file_name"])).write_bytes(encoded.getvalue())
    categories = [{"id": i + 1, "name": f"class {i}"} for i in range(80)]
    outline = json.dumps([[round(rng.uniform(0, 240), 2) for _ in range(2 * outline_points)]])
    with (folder / "instances.json").open("w") as file:
        file.write(
            f'{{"images": {json.dumps(images)}, "categories": {json.dumps(categories)}, "annotations": ['
        )
        for i in range(count * BOXES_PER_IMAGE):
            box = [round(rng.uniform(5, 110), 2) for _ in range(4)]
            file.write(
                f'{"," if i else ""}{{"id": {i}, "image_id": {rng.randrange(count)}, "iscrowd": 0, '
                f'"category_id": {i % 80 + 1}, "bbox": {box}, "area": {box[2] * box[3]:.2f}, '
                f'"segmentation": {outline}}}'
            )
        file.write("]}")


def load(path: str) -> str:
    start = time.perf_counter()
    data = frcnn.load_dataset(path)
    seconds = time.perf_counter() - start
    boxes = sum(data.class_counts().values())
    megabytes = peak_gigabytes() * 2**30 / 1e6
    return f"{len(data):,} images, {boxes:,} boxes: {seconds:.2f} s, peak {megabytes:,.0f} MB"


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("data", nargs="*")
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 100_000], help="images to generate")
    parser.add_argument("--outline-points", type=int, default=0, help="in each generated segmentation")
    arguments = parser.parse_args()
    for path in arguments.data:
        print(f"{path}: {alone(load, path)}")
    for count in [] if arguments.data else arguments.counts:
        with tempfile.TemporaryDirectory() as folder:
            write_coco(Path(folder), count, arguments.outline_points)
            megabytes = (Path(folder) / "instances.json").stat().st_size / 1e6
            print(f"COCO JSON of {megabytes:.0f} MB, {alone(load, folder)}")


if __name__ == "__main__":
    main()
