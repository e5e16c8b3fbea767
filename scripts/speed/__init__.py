"""The parts of `benchmark_speed.py`. Each has a `compare(job)`."""
