# SigLIP with the whole video tower training, as in the paper. It wants many clips and a GPU.
model:
  base: siglip
train:
  epochs: 10
  batch_size: 8
  micro_batch_size: 8
  learning_rate: 2.0e-4
  schedule: cosine
  warmup_steps: 4
  clip_gradient: 1.0
