"""What a run folder can hold of a plugin."""

import json
from pathlib import Path

import numpy as np
import pytest

from feedline.adapters.runs.plain_data import from_json, to_json
from feedline_plugins.augmentations.geometry.flip import Flip


def test_values_come_back_with_their_types():
    value = {
        "plain": [None, True, 1, float("inf"), "text"],
        "python": (range(1, 9, 2), {3: "a", (1, 2): b"\xff"}, {"$tuple": []}, frozenset([1]), Path("a/b")),
        "numpy": [np.float32(0.1), np.float64(0.1), np.zeros((0, 4), np.int16), np.array(["a", "bc"])],
        "steps": {"flip": Flip(p=0.25)},
    }
    assert repr(from_json(json.loads(json.dumps(to_json(value))))) == repr(value)


def test_code_is_neither_written_nor_read():
    with pytest.raises(TypeError, match="a function"):
        to_json({"scale": lambda x: x})
    with pytest.raises(LookupError, match="no loaded plugin has the class Popen"):
        from_json({"$class": ["Popen", "subprocess", {"args": "true"}]})
