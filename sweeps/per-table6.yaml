# Prioritized Experience Replay, Table 6: Permuted MNIST, 3 and 5 slots a class.
#
# Command:  raycl run per-table6
# Cost:     180 runs; an estimated 62 minutes on one CPU core.
# Expected: the paper has 74 to 80% for er and mer, and 63 to 67% for agem.
name: per-table6
seeds: 5
base: {stream: permuted-mnist}
runs:
  - method: [er, agem, mer]
    writer: [ring, reservoir, mof-ring, mof-reservoir, unforgettable-ring, unforgettable-reservoir]
    per_class: [3, 5]
