"""Fit and test a closure with your own Trainer: python own_trainer.py RUN"""

import sys

from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping

from closures import ClosureDataModule, ClosureModule
from closures.models.nonlocal_network import NonLocal

module, datamodule = ClosureModule(NonLocal(), loss="absolute"), ClosureDataModule(sys.argv[1])
trainer = Trainer(max_steps=500, callbacks=[EarlyStopping("val/loss")])
trainer.fit(module, datamodule=datamodule)
trainer.test(module, datamodule=datamodule)
trainer.save_checkpoint("nonlocal.ckpt")
