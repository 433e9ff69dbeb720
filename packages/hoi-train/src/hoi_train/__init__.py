"""Configs, training loop and resume for the hand-object video-language model."""

from hoi_train.callbacks import Callback, Training
from hoi_train.config import load_config, sweep_runs
from hoi_train.launch import Outcome, train
from hoi_train.profiling import profile
from hoi_train.schema import Config

__all__ = [
    "Callback",
    "Config",
    "Outcome",
    "Training",
    "load_config",
    "profile",
    "sweep_runs",
    "train",
]
