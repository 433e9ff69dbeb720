# @package _global_
# Table 6(b), a verb weight of 0.5.
defaults: [/paper, _self_]
loss:
  verb: 0.5
