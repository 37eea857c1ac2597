# Prioritized Experience Replay, Table 5: SVHN-CIFAR, 1 slot a class.
#
# Command:  raycl run per-table5
# Cost:     125 runs; an estimated 33 hours on one CPU core.
# Expected: in the paper, er with mof-reservoir keeps 72% on SVHN, and finetune 26%.
name: per-table5
seeds: 5
base: {stream: svhn-cifar10}
runs:
  - method: [er, agem, mer]
    writer: [ring, reservoir, mof-ring, mof-reservoir, unforgettable-ring, unforgettable-reservoir]
    per_class: 1
  - method: [finetune, ewc, mas, rwalk, pnn, single-task, multi-task]
