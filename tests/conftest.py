import os
import signal
from contextlib import chdir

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


@pytest.fixture(scope="session", autouse=True)
def outside_the_checkout(tmp_path_factory):
    """Commands read params.yaml and results from the current folder, and the checkout's are the user's."""
    os.environ["MGCA_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    with chdir(tmp_path_factory.mktemp("current")):
        yield


@pytest.fixture(scope="session")
def real_data(pytestconfig):
    """Other people's annotations, predictions and videos, which the project does not carry."""
    name = os.environ.get("MGCA_TEST_DATA")
    if not name or not (folder := pytestconfig.invocation_params.dir / name).is_dir():
        pytest.skip("MGCA_TEST_DATA does not name a folder")
    return folder
