"""The named configs, as Hydra finds them."""
