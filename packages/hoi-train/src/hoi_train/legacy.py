"""Runs that earlier releases began."""

from copy import deepcopy
from functools import reduce

from hoi_train.config import load_config
from hoi_train.schema import Config, flatten


def with_earlier_recipe(config: Config, stored: Config) -> Config:
    """`siglip` has changed twice. A run that began under that name goes on as it began."""
    if config.model.train_blocks != 0 or not config.model.new_decoder.pointers:
        return config
    if stored.model.train_blocks is None and not stored.model.new_decoder.pointers:
        earlier = load_config("siglip-lora")
    elif not stored.mask.views:  # It masked a quarter of the tubes, after the tower.
        earlier = load_config("siglip", ["mask.ratio=0.25", "mask.views=0"])
    else:
        return config
    now, then, begun = map(flatten, (load_config("siglip"), earlier, stored))
    restored = deepcopy(config)
    for key, value in flatten(config).items():
        if key in now and value == now[key] != then[key]:
            *sections, name = key.split(".")
            section = reduce(getattr, sections, restored)
            (section if isinstance(section, dict) else vars(section))[name] = begun[key]
    return restored
