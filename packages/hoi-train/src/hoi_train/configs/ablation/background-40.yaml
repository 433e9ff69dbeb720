# @package _global_
# Table 2(d), background masking for 40% of clips.
defaults: [/paper, _self_]
mask:
  mix: {hand: 0.06, object: 0.54, background: 0.4}
