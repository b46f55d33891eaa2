"""Train with Lightning, and go on from the last checkpoint if there is one.

python torch_lightning.py FOLDER [key=value ...]
"""

import sys
from pathlib import Path

import lightning
import torch
from torch import nn

import feedline.torch


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4)
        )

    def train_dataloader(self) -> feedline.torch.Loader:
        return feedline.torch.Loader(feedline.load("classification", overrides), self.device, channels_first=True)

    def training_step(self, batch: tuple) -> torch.Tensor:
        features, labels = batch
        return nn.functional.cross_entropy(self.layers(features["image"]), labels["classes"])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.01)


folder, *overrides = sys.argv[1:]
last = Path(folder, "last.ckpt")
torch.manual_seed(0)
saver = lightning.pytorch.callbacks.ModelCheckpoint(folder, "last", every_n_train_steps=1, enable_version_counter=False)
trainer = lightning.Trainer(max_epochs=3, callbacks=[saver], logger=False)
trainer.fit(Classifier(), ckpt_path=last if last.exists() else None)  # Lightning saves the loader's state too
