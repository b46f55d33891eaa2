"""Batches that the workers of a tf.data service make."""

from __future__ import annotations

import hashlib
import logging
import re
import socket
import time

import tensorflow as tf

from feedline.engine.plan.plan import Plan
from feedline.engine.plan.state import fingerprint
from feedline.errors import ConfigError

log = logging.getLogger("feedline")
_PATIENCE_SECONDS = 15  # the dispatcher may be starting at the same time


def from_service(batches: tf.data.Dataset, plan: Plan) -> tf.data.Dataset:
    """Evaluation stays here, since the service would lose a dead worker's batches, or wait for them for ever."""
    settings, service = plan.settings, tf.data.experimental.service
    if not (settings.training and settings.service.address):
        return batches
    _require_dispatcher(settings.service.address)
    if _lacks_workers(address := settings.service.address):
        log.warning(f"The dispatcher at {address} has no workers, so training waits until one joins it.")
    # The dispatcher tells jobs apart by name alone, so the name says which batches are meant.
    meant = sorted(fingerprint(plan).items()), settings.shard, settings.on_bad_record, batches.element_spec
    digest = hashlib.sha256(repr(meant).encode()).hexdigest()[:16]
    job = settings.service.job_name and f"{settings.service.job_name}-{digest}"
    return batches.apply(service.distribute(service.ShardingPolicy.DYNAMIC, settings.service.address, job_name=job))


def _require_dispatcher(address: str) -> None:
    """TensorFlow would wait for one in silence. An address that is no host and port is left to it."""
    found = re.fullmatch(r"(?:grpc://)?\[?([\w.:-]+?)\]?:(\d+)", address)
    deadline, said = time.monotonic() + _PATIENCE_SECONDS, False
    while found:
        try:
            return socket.create_connection((found[1], int(found[2])), timeout=5).close()
        except OSError as error:
            if time.monotonic() >= deadline:
                problem = f"no dispatcher answers at {address} ({error}). Start one there, or unset this."
                raise ConfigError(problem, "service.address") from None
            if not said:
                log.warning(f"Waiting up to {_PATIENCE_SECONDS} seconds for a dispatcher at {address}.")
            said = True
            time.sleep(0.5)


def _lacks_workers(address: str) -> bool:
    """TensorFlow has no Python call for this request. Its answer is a list of the workers, or else has no bytes."""
    import grpc  # few need it

    try:
        with grpc.insecure_channel(address.removeprefix("grpc://")) as channel:
            return not channel.unary_unary("/tensorflow.data.DispatcherService/GetWorkers")(b"", timeout=5)
    except grpc.RpcError:  # it speaks another protocol
        return False
