# Prioritized Experience Replay, Table 7: Split CIFAR, 3 and 5 slots a class.
#
# Command:  raycl run per-table7
# Cost:     180 runs; an estimated 32 hours on one CPU core.
# Expected: the paper has 61 to 68% for er, 55 to 62% for agem and 47 to 56% for mer.
name: per-table7
seeds: 5
base: {stream: split-cifar100}
runs:
  - method: [er, agem, mer]
    writer: [ring, reservoir, mof-ring, mof-reservoir, unforgettable-ring, unforgettable-reservoir]
    per_class: [3, 5]
