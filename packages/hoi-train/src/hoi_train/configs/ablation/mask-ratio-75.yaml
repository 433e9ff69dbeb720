# @package _global_
# Table 2(b), 75% masked.
defaults: [/paper, _self_]
mask:
  ratio: 0.75
