# Fine-tuning on one's own clips. New parts train in full, so the rate is above the paper's.
model:
  base: siglip
  train_blocks: 0
train:
  epochs: 10
  batch_size: 8
  micro_batch_size: 8
  learning_rate: 2.0e-4
  schedule: cosine
  warmup_steps: 4
  clip_gradient: 1.0
