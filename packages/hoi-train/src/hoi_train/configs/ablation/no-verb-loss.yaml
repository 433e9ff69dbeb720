# @package _global_
# Table 2(a), w/o dynamics semantics.
defaults: [/paper, _self_]
loss:
  verb: 0.0
