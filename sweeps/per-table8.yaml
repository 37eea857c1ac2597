# Prioritized Experience Replay, Table 8: SVHN-CIFAR, 3 and 5 slots a class.
#
# Command:  raycl run per-table8
# Cost:     180 runs; an estimated 47 hours on one CPU core.
# Expected: in the paper, er with mof-reservoir keeps 79% and 81% on SVHN.
name: per-table8
seeds: 5
base: {stream: svhn-cifar10}
runs:
  - method: [er, agem, mer]
    writer: [ring, reservoir, mof-ring, mof-reservoir, unforgettable-ring, unforgettable-reservoir]
    per_class: [3, 5]
