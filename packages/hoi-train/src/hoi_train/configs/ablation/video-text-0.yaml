# @package _global_
# Table 6(a), a video-text weight of 0.0.
defaults: [/paper, _self_]
loss:
  video_text: 0.0
