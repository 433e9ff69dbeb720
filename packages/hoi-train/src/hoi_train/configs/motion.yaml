# For actions that differ by their movement: V-JEPA 2 for the verb, beside SigLIP for the object.
# On a GPU, use the size that V-JEPA 2 was trained at: model.image_size=256 model.frames=16
model:
  base: hf:facebook/vjepa2-vitl-fpc16-256-ssv2
  pooler: true
  image_tower: siglip
  image_size: 160
  frames: 8
  train_blocks: 0
  probe: null # With boxes a decoder trains, and without them a linear probe.
  dropout: 0.3
  new_decoder:
    width: 64
    depth: 1
    object_queries: 4
    pointers: true
mask: # Off. These are the masks that mask.ratio switches on.
  ratio: 0.0
  views: 2
  mix: {hand: 0.5, object: 0.5, background: 0.0}
loss:
  action: 1.0
  pointing: 1.0
data:
  hard_negatives: false # The action loss already ranks every text.
train:
  epochs: 12
  min_epoch_steps: 10
  batch_size: 32
  learning_rate: 1.0e-3
  schedule: cosine
  warmup_steps: 10
  validate_every_epochs: 3
