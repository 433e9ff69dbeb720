# @package _global_
# Table 2(e), random masking.
defaults: [/paper, _self_]
mask:
  strategy: random
