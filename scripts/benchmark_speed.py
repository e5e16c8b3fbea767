"""Runs us and the peers in turn, on the same photos and two cores, and prints ratios, accuracy and memory.

    python scripts/benchmark_speed.py BCCD OUT --split trainval [--only mobile training resnet layers scaling]

It takes about 35 minutes, of which 20 train the models. They and their exports stay in OUT for next time.
The peers need `pip install ".[benchmark]" ultralytics`.
"""

from pathlib import Path

from measuring import parser_of
from speed import layers, mobile, resnet, scaling, training
from speed.job import Job

PARTS = {"mobile": mobile, "training": training, "resnet": resnet, "layers": layers, "scaling": scaling}


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--split")
    parser.add_argument("--minutes", type=float, default=5, help="of training for each small model")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    job = Job(arguments.data, arguments.split, arguments.minutes, arguments.out.resolve())
    for name in arguments.only:
        print(f"\n{PARTS[name].__doc__}", flush=True)
        PARTS[name].compare(job)


if __name__ == "__main__":
    main()
