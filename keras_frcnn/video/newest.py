"""Keeps up with a live source by dropping what the reader had no time for."""

import contextlib
import threading
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future

_SECONDS_TO_CLOSE = 1


def newest_only[Item](items: Generator[Item]) -> Generator[Item]:
    """Yields the newest item each time that one is asked for, while a thread drains `items`."""
    newest: deque[Item] = deque(maxlen=1)
    changed, stop = threading.Condition(), threading.Event()
    ended: Future[None] = Future()

    def drain() -> None:
        try:
            with contextlib.closing(items):
                for item in items:
                    if stop.is_set():
                        break
                    with changed:
                        newest.append(item)
                        changed.notify()
            ended.set_result(None)
        except Exception as error:
            ended.set_exception(error)
        with changed:
            changed.notify()

    # A daemon, since a silent stream holds the thread until it times out.
    thread = threading.Thread(target=drain, daemon=True)
    thread.start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: newest or ended.done())
                if not newest:
                    return ended.result()
                item = newest.pop()
            yield item
    finally:
        stop.set()
        thread.join(_SECONDS_TO_CLOSE)
