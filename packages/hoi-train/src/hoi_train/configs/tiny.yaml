# Random weights, small enough to learn the generated world on two cores in a few minutes.
model:
  dropout: 0.0
  new_decoder:
    width: 64
    depth: 2
    object_queries: 4
data:
  workers: 0
train:
  max_steps: 800
  batch_size: 16
  learning_rate: 1.0e-3
  schedule: cosine
  warmup_steps: 30
  clip_gradient: 1.0
