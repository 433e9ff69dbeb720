# @package _global_
# Table 5, boxes moved by 14 pixels on average.
defaults: [/paper, _self_]
data:
  box_shift: 14
