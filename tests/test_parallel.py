import itertools

import cv2
import pytest

from mmcos.parallel import parallel_map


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
