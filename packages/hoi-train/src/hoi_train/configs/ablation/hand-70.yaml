# @package _global_
# Table 2(c), hand : object = 0.7 : 0.3.
defaults: [/paper, _self_]
mask:
  mix: {hand: 0.56, object: 0.24, background: 0.2}
