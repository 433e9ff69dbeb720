# Section 5.1 of the paper. The rest of its recipe is the defaults in schema.py.
model:
  base: lavila-large
  decoder: helping-hands
