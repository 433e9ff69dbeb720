# @package _global_
# Table 5, half of the boxes dropped.
defaults: [/paper, _self_]
data:
  box_drop: 0.5
