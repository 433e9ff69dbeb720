# @package _global_
# Table 2(a), w/o masked training.
defaults: [/paper, _self_]
mask:
  ratio: 0.0
