"""The threads of one analysis."""

import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

import cv2
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)
_counting = threading.Lock()
_limit = ExitStack()
_at_work = 0


@contextmanager
def analysis_threads(count: int) -> Iterator[Executor]:
    """Meanwhile BLAS and OpenCV keep to one thread, since their others would spin beside these.

    Those settings are the whole process's, so the last analysis to end puts them back.
    """
    global _at_work
    with _counting:
        if not _at_work:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
            _limit.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
        _at_work += 1
    try:
        with ThreadPoolExecutor(count) as pool:
            yield pool
    finally:
        with _counting:
            _at_work -= 1
            if not _at_work:
                _limit.close()
