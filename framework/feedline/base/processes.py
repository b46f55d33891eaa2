"""The processes of a job that PyTorch or JAX has started. Neither library is imported here."""

from __future__ import annotations

import itertools
import os
import pickle
import sys
from typing import Any, NamedTuple

import numpy as np

from feedline.base.internals import all_arrive_in_jax, all_arrive_in_torch

PATIENCE = 60  # seconds that a process waits for the others
_TORCH, _JAX, _VARIABLES = "torch.distributed", "jax.distributed", "RANK and WORLD_SIZE"
_meetings = itertools.count()
_missed: list[str] = []


class Place(NamedTuple):
    """This process's number among those of its job, and what tells it."""

    number: int = 0
    processes: int = 1
    origin: str = ""


def place_in_job() -> Place:
    torch, jax = sys.modules.get(_TORCH), sys.modules.get("jax")
    if torch and torch.is_available() and torch.is_initialized():
        return Place(torch.get_rank(), torch.get_world_size(), _TORCH)
    # Asking JAX for its processes before this would keep the job from starting.
    if jax and getattr(jax.distributed, "is_initialized", bool)():
        return Place(jax.process_index(), jax.process_count(), _JAX)
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    if rank.isdecimal() and size.isdecimal() and int(rank) < int(size):
        return Place(int(rank), int(size), _VARIABLES)
    return Place()


def can_meet(place: Place) -> bool:
    """Not after a missed meeting: from then on, the processes' n-th calls may be for different things."""
    return place.processes > 1 and place.origin != _VARIABLES and not _missed


def all_arrive(place: Place) -> bool:
    """Whether all processes call this in time. All that do call it get the same answer, and none waits for ever."""
    name = f"feedline/meeting/{next(_meetings)}"
    if place.origin == _TORCH:
        met = all_arrive_in_torch(name, place.processes, PATIENCE)
    else:
        met = all_arrive_in_jax(name, PATIENCE)
    if not met:
        _missed.append(name)
    return met


def gathered(place: Place, value: Any) -> list[Any]:
    """Each process's value. All must call it."""
    if place.origin == _TORCH:
        sys.modules[_TORCH].all_gather_object(values := [None] * place.processes, value)
        return values
    from jax.experimental.multihost_utils import process_allgather

    own = np.frombuffer(pickle.dumps(value), np.uint8)
    longest = int(process_allgather(np.int32(len(own))).max())
    return [pickle.loads(each.tobytes()) for each in process_allgather(np.pad(own, (0, longest - len(own))))]
