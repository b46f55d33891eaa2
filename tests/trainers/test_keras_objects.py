"""Optimizers, schedules and callbacks from a config."""

import math
import re

import keras
import pytest

import feedline
from feedline.adapters.job import TrainOptions
from feedline.adapters.keras.objects import _schedule, build_callbacks, build_optimizer


@pytest.mark.parametrize("name", ["adamw", "AdamW", "adam_w"])
def test_an_optimizer_is_named_like_its_class(name):
    optimizer = build_optimizer(TrainOptions(learning_rate=0.5, optimizer={"name": name, "weight_decay": 0.05}), 10)
    assert (type(optimizer), optimizer.weight_decay, float(optimizer.learning_rate)) == (
        keras.optimizers.AdamW,
        0.05,
        0.5,
    )


def test_a_schedule_warms_up_to_the_rate_and_ends_with_the_run():
    schedule = _schedule({"name": "cosine_decay", "warmup_steps": 10}, 0.2, 110)
    expected = [0, 0.1, 0.2, 0.1 * (1 + math.cos(math.pi / 4)), 0]
    assert [float(schedule(step)) for step in (0, 5, 10, 35, 110)] == pytest.approx(expected, abs=1e-6)
    options = TrainOptions(optimizer={"gradient_accumulation_steps": 4}, schedule="cosine_decay")
    assert build_optimizer(options, 100).get_config()["learning_rate"]["config"]["decay_steps"] == 25


def test_callbacks_write_into_the_run_folder_and_follow_the_monitor(tmp_path):
    options = TrainOptions(monitor="val_AP", callbacks={"csv_logger": {}, "early_stopping": {}, "tensorboard": None})
    table, stopping = build_callbacks(options, tmp_path)
    assert (table.filename, table.append) == (str(tmp_path / "epochs.csv"), True)
    assert (stopping.monitor, stopping.mode) == ("val_AP", "max")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "adamm"}, "train.optimizer: unknown optimizer 'adamm'. Did you mean 'adam"),
        ({"optimizer": {"weight_decy": 1}}, "train.optimizer.weight_decy: unknown key 'weight_decy'. Did you mean 'w"),
        ({"optimizer": {"weight_decay": "a"}}, "train.optimizer.weight_decay: must be a number"),
        ({"optimizer": {"amsgrad": "no"}}, "train.optimizer.amsgrad: must be true or false"),
        ({"optimizer": {"name": "sgd", "momentum": 2.0}}, "train.optimizer: `momentum` must be"),
        ({"optimizer": {"learning_rate": 1}}, "is set by `train.learning_rate`"),
        ({"schedule": "exponential_decay"}, "train.schedule.decay_rate: has no default"),
        ({"schedule": {"warmup_steps": 5}}, "train.schedule.name: must be set"),
        ({"schedule": {"name": "cosine_decay", "warmup_steps": [1]}}, "train.schedule.warmup_steps: must be a number"),
        ({"callbacks": {"lambda_callback": {}}}, "train.callbacks.lambda_callback: unknown callback"),
        ({"callbacks": {"early_stopping": {"mode": "up"}}}, "train.callbacks.early_stopping.mode: unknown value"),
        ({"callbacks": {"reduce_lr_on_plateau": {}}, "schedule": "cosine_decay"}, "cannot change a rate"),
    ],
)
def test_mistakes_name_their_key(options, message, tmp_path):
    with pytest.raises(feedline.ConfigError, match=re.escape(message)):
        build_optimizer(TrainOptions(**options), 10)
        build_callbacks(TrainOptions(**options), tmp_path)
