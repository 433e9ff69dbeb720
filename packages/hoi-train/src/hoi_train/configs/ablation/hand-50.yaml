# @package _global_
# Table 2(c), hand : object = 0.5 : 0.5.
defaults: [/paper, _self_]
mask:
  mix: {hand: 0.4, object: 0.4, background: 0.2}
