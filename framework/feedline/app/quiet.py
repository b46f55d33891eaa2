"""Importing TensorFlow without the notices that its native libraries print as they load."""

from __future__ import annotations

import importlib
import logging
import os
import subprocess
import sys

# Notices have the levels I, W and E, in absl's layout or in TensorFlow's older one. A fatal line, F, is no notice.
_FILTER = r"""
import re, sys
notice = re.compile(rb"WARNING: All log messages before absl|[IWE]\d{4} [\d:.]+ |[\d-]+ [\d:.]+: [IWE] ")
sys.stderr.buffer.writelines(line for line in sys.stdin.buffer if not notice.match(line))
"""


def import_tensorflow() -> None:
    """A `TF_CPP_MIN_LOG_LEVEL` below 3 asks for TensorFlow's log, and then nothing is held back.

    Some notices are written straight to stderr before TensorFlow reads that variable, so they must be filtered out.
    Another process does that, since it can still pass on the reason if the import crashes this one.
    """
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3" or "tensorflow" in sys.modules or not sys.stderr:
        return
    # Estimators warn of each deprecated class that they use themselves, and a sweep traces once for each of its runs.
    idle = "Instructions for updating", "triggered tf.function retracing"
    logging.getLogger("tensorflow").addFilter(lambda record: not any(each in str(record.msg) for each in idle))
    command, stderr = [sys.executable, "-I", "-S", "-c", _FILTER], os.dup(2)
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as sieve:  # out of Ctrl-C's reach
        assert sieve.stdin
        os.dup2(sieve.stdin.fileno(), 2)
        try:
            importlib.import_module("tensorflow")
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
