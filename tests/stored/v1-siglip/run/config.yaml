name: siglip
model:
  base: /tmp/stored/siglip-base
  decoder: null
  frames: 4
  dropout: 0.1
  lora_rank: 8
  lora_alpha: 4.0
  train_heads: false
  new_towers:
    image_size: 48
    patch_size: 8
    width: 64
    depth: 2
    heads: 4
  new_decoder:
    width: 4
    depth: 1
    heads: 1
    object_queries: 4
mask:
  ratio: 0.5
  strategy: mixed
  mix:
    hand: 0.08
    object: 0.72
    background: 0.2
    random: 0.0
loss:
  video_text: 0.2
  noun: 0.5
  verb: 0.3
  box: 1.0
  reconstruction: 1.0
  box_l1: 3.75
  box_giou: 1.5
  temperature: 0.07
  egonce_mean_of_logs: false
  nouns_match_hands: false
  noun_synonym_threshold: null
  reconstruction_sums_channels: false
data:
  path: null
  decoder: pyav
  workers: 0
  hard_negatives: true
  max_objects: 2
  max_nouns: 4
  max_cue_gap: 4
  max_skipped_share: 0.1
  box_shift: 0.0
  box_drop: 0.0
  verb_taxonomy: null
  noun_taxonomy: null
  world_clips: 8
  world_shortcuts: 0.0
train:
  epochs: 10
  max_steps: 2
  batch_size: 2
  micro_batch_size: 8
  learning_rate: 0.02
  schedule: cosine
  warmup_steps: 4
  weight_decay: 1.0e-05
  clip_gradient: 1.0
  seed: 0
  device: cpu
  precision: auto
  activation_checkpointing: false
  compile: false
  save_every_steps: 1000
  save_every_minutes: 30.0
  keep_checkpoints: 3
  validate_every_steps: 1000
