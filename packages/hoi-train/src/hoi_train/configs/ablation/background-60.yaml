# @package _global_
# Table 2(d), background masking for 60% of clips.
defaults: [/paper, _self_]
mask:
  mix: {hand: 0.04, object: 0.36, background: 0.6}
