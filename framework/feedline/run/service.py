"""Batches that the workers of a tf.data service make."""

from __future__ import annotations

import tensorflow as tf

from feedline.plan.plan import Plan


def from_service(batches: tf.data.Dataset, plan: Plan) -> tf.data.Dataset:
    settings, service = plan.settings, tf.data.experimental.service
    # The dispatcher tells jobs apart by name alone, so the name says which rows are meant.
    job = (
        settings.service.job_name
        and f"{settings.service.job_name}-{settings.mode}-{settings.shard.index}-of-{settings.shard.count}"
    )
    return batches.apply(service.distribute(service.ShardingPolicy.DYNAMIC, settings.service.address, job_name=job))
