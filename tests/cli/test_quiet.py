import os
import subprocess
import sys

import pytest

NOTICES = """\
WARNING: All log messages before absl::InitializeLog() is called are written to STDERR
I0000 00:00:1798540414.654421   13623 port.cc:153] oneDNN custom operations are on.
2024-01-02 03:04:05.678901: E external/local_xla/cuda_fft.cc:607] Unable to register cuFFT factory
"""
FATAL = "F0000 00:00:1798540414.654421   13623 cpu_feature_guard.cc:58] This machine lacks AVX.\n"


def run(*arguments, **variables):
    variables = {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"} | variables
    return subprocess.run([sys.executable, *arguments], env=variables, capture_output=True, text=True, timeout=300)


def stderr_of(folder, tensorflow, **variables):
    """With a stand-in for TensorFlow that prints the notices, and then runs the given code."""
    (folder / "tensorflow.py").write_text(f"import os\nos.write(2, {NOTICES.encode()})\n{tensorflow}")
    code = "from feedline.app.quiet import *; import_tensorflow(); import tensorflow; os.write(2, b'I0000 1 later')"
    return run("-c", f"import sys; sys.path.insert(0, {str(folder)!r}); {code}", **variables).stderr


def test_only_the_notices_of_the_import_are_dropped(tmp_path):
    assert stderr_of(tmp_path, "os.write(2, b'a warning\\n')") == "a warning\nI0000 1 later"


def test_deprecations_are_dropped_and_other_warnings_stay(tmp_path):
    log = "import logging; log = logging.getLogger('tensorflow')"
    warnings = "log.warning('Old. Instructions for updating: %s', 'none'); log.warning('NaN loss')"
    assert stderr_of(tmp_path, f"{log}; {warnings}") == "NaN loss\nI0000 1 later"


def test_the_log_level_asks_for_them(tmp_path):
    assert stderr_of(tmp_path, "", TF_CPP_MIN_LOG_LEVEL="0").startswith(NOTICES)


def test_a_failed_import_and_a_crash_still_say_why(tmp_path):
    assert stderr_of(tmp_path, "raise ImportError('no libcudart')").endswith("ImportError: no libcudart\n")
    assert stderr_of(tmp_path, f"os.write(2, {FATAL.encode()}); os._exit(134)") == FATAL


@pytest.mark.slow
def test_a_command_prints_nothing_of_the_real_tensorflow():
    done = run("-m", "feedline", "plugins", "flip", TF_ENABLE_ONEDNN_OPTS="1")  # as on most servers' processors
    assert (done.returncode, done.stderr) == (0, "")
