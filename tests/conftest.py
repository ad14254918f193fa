import os
import signal
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # two test files run at once, so no thread may spin
# A shell's background job ignores Ctrl-C, and would pass that on to the runs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
torch.set_num_threads(1)  # the models here are too small to gain from more


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(scope="session")
def real_data():
    """Other people's annotations, predictions and videos, which the project does not carry."""
    folder = os.environ.get("MGCA_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("MGCA_TEST_DATA does not name a folder")
    return Path(folder)
