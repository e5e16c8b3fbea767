"""How many cores this process may use."""

import os


def usable_cores() -> int:
    return os.process_cpu_count() or 1
