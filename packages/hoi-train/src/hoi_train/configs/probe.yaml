# One matrix on a frozen model's embedding. It needs no boxes, and is the baseline to beat.
model:
  base: siglip
  probe: true
  dropout: 0.4
loss:
  action: 1.0
data:
  hard_negatives: false
  workers: 0
train:
  epochs: 14
  min_epoch_steps: 25
  batch_size: 128
  learning_rate: 1.0e-3
  schedule: cosine
