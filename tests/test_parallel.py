import itertools
from concurrent.futures import Future

import cv2
import pytest

from mmcos.parallel import parallel_map, run_ahead


def test_results_keep_their_order_and_input_is_read_only_a_little_ahead():
    source = itertools.count()
    results = parallel_map(str, source, workers=3)
    assert list(itertools.islice(results, 500)) == [str(number) for number in range(500)]
    results.close()
    assert next(source) < 600


def test_an_error_reaches_the_caller_and_opencv_gets_its_threads_back():
    threads = cv2.getNumThreads()
    with pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda number: 1 / number, range(-5, 5)))
    assert cv2.getNumThreads() == threads


def test_finished_work_comes_promptly_only_if_asked():
    class AtOnce:
        def submit(self, work, item):
            (future := Future()).set_result(work(item))
            return future

    for prompt, left in ((False, 5), (True, 1)):
        items = iter(range(9))
        next(run_ahead(AtOnce(), str, items, 4, prompt))
        assert next(items) == left
