"""Train on several machines with a custom loop. Start it on each, with TF_CONFIG set, and give it Hydra overrides.

Keras 3's `fit` does not work under MultiWorkerMirroredStrategy.
"""

import sys

import feedline  # isort: skip  (before TensorFlow starts, so that it pools host memory)

import keras
import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
pipe = feedline.load("detection", sys.argv[1:])
dataset = strategy.distribute_datasets_from_function(lambda context: pipe.input_fn(input_context=context))

with strategy.scope():
    image = keras.Input(pipe.element_spec[0]["image"].shape[1:])
    model = keras.Model(image, keras.layers.Dense(1)(keras.layers.GlobalAveragePooling2D()(image)))
    optimizer = keras.optimizers.SGD(0.05)
    optimizer.build(model.trainable_variables)


def learn(features, labels):
    features, labels = pipe.finish(features, labels)
    with tf.GradientTape() as tape:
        errors = model(features["image"])[:, 0] - tf.cast(labels["num_instances"], tf.float32)
        loss = tf.nn.compute_average_loss(errors**2, tf.cast(features["record"] >= 0, tf.float32))
    optimizer.apply_gradients(
        zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables, strict=True)
    )
    return loss, features["record"]


@tf.function
def step(batch):
    loss, records = strategy.run(learn, batch)
    return strategy.reduce("SUM", loss, axis=None), strategy.experimental_local_results(records)


batches = iter(dataset)
for number in range(pipe.steps_per_epoch):
    loss, records = step(next(batches))
    print(f"step {number}: loss {loss:.4f}, records {tf.concat(records, 0).numpy().tolist()}")
