# @package _global_
# Table 6(b), a verb weight of 0.1.
defaults: [/paper, _self_]
loss:
  verb: 0.1
