# Prioritized Experience Replay, Table 4 and Figure 2: Split CIFAR, 1 slot a class.
#
# Command:  raycl run per-table4
# Cost:     125 runs; an estimated 21 hours on one CPU core.
# Expected: the paper has 53 to 60% for er, led by mof-ring, and 41% for finetune.
name: per-table4
seeds: 5
base: {stream: split-cifar100}
runs:
  - method: [er, agem, mer]
    writer: [ring, reservoir, mof-ring, mof-reservoir, unforgettable-ring, unforgettable-reservoir]
    per_class: 1
  - method: [finetune, ewc, mas, rwalk, pnn, single-task, multi-task]
