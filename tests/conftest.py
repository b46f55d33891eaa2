import gc
import os
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import feedline  # noqa: F401  (it must be imported before TensorFlow starts)

import tensorflow as tf  # isort: skip

# Tracing makes objects by the million, and each full collection would go through all of TensorFlow's modules.
gc.freeze()
gc.set_threshold(100_000)
tf.debugging.disable_traceback_filtering()  # it wraps every op, and hides the frames that explain a failure

# A second logical device stands in for an accelerator.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEEDLINE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache folder for one test."""
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def samples():
    """The folder of real sample data, which is not part of the project."""
    if not os.environ.get("FEEDLINE_SAMPLES"):
        pytest.skip("FEEDLINE_SAMPLES does not name the folder of real sample data")
    return Path(os.environ["FEEDLINE_SAMPLES"]).resolve()


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Runs `feedline ...` in this process, in a scratch folder. Returns the exit status and all that it printed."""
    import logging

    from feedline.cli import main

    monkeypatch.chdir(tmp_path)
    log = logging.getLogger("feedline")
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, "".join(capfd.readouterr())

    return run


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not tf.config.list_physical_devices("GPU"):
        pytest.skip("there is no GPU")


@pytest.fixture
def own_registry(monkeypatch):
    """The plugin registry, which forgets after the test what was added to it."""
    from feedline.plugin.registry import registry

    found = registry()
    monkeypatch.setattr(found, "plugins", {kind: dict(plugins) for kind, plugins in found.plugins.items()})
    for name in ("packages", "fields", "config_packages", "problems", "files"):
        monkeypatch.setattr(found, name, getattr(found, name).copy())
    return found


@pytest.fixture(scope="module")
def always_vectorized():
    """The tests' datasets are too small to be vectorized otherwise."""
    from feedline.engine.run.row.graph import FEWEST_TO_VECTORIZE

    with pytest.MonkeyPatch.context() as patch:
        for mode in FEWEST_TO_VECTORIZE:
            patch.setitem(FEWEST_TO_VECTORIZE, mode, 0)
        yield
