"""`mobile` against torchvision's MobileNetV3-320 and YOLO11n: training."""

from speed.job import Job, show, show_ratio

# Our budgets, as shares of the peers'. Each is a whole run, with its tracing and validation.
_SHARES = 1 / 20, 1 / 10, 1 / 5, 1 / 3, 1 / 2, 1


def compare(job: Job) -> None:
    ours = job.trained("ours")
    show("mobile", ours)
    for name in ("torchvision", "yolo"):
        peer = job.trained(name)
        show(name, peer)
        show_ratio(f"images a second against {name}", ours["images_a_second"] / peer["images_a_second"])
        for share in _SHARES:
            minutes = round(job.minutes * share, 2)
            if (reached := job.trained("ours", minutes)["ap"]) >= peer["ap"]:
                show_ratio(f"time to the AP of {name}: {reached:.3f} in {minutes:g} minutes", 1 / share)
                break
        else:
            print(f"We do not reach the AP of {name}.")
