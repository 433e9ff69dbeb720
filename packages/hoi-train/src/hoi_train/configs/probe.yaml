model:
  base: siglip
  probe: true
loss:
  action: 1.0
data:
  hard_negatives: false
  workers: 0
train:
  batch_size: 128
  learning_rate: 1.0e-3
