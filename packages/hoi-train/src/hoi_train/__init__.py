"""Configs, training loop and resume for the hand-object video-language model."""

from hoi_train.config import load_config
from hoi_train.launch import Outcome, train
from hoi_train.schema import Config

__all__ = ["Config", "Outcome", "load_config", "train"]
