# @package _global_
# Table 2(d), background masking for 0% of clips.
defaults: [/paper, _self_]
mask:
  mix: {hand: 0.1, object: 0.9, background: 0.0}
