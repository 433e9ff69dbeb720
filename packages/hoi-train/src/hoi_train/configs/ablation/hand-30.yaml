# @package _global_
# Table 2(c), hand : object = 0.3 : 0.7.
defaults: [/paper, _self_]
mask:
  mix: {hand: 0.24, object: 0.56, background: 0.2}
