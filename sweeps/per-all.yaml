# Prioritized Experience Replay, Tables 3 to 8 and Figures 1 and 2.
#
# Command:  raycl run per-all
# Cost:     915 runs; an estimated 133 hours on one CPU core.
# Expected: see per-table3 to per-table8. `python -m raycl.analysis.prioritized_replay` draws them all.
name: per-all
seeds: 5
base: {stream: [permuted-mnist, split-cifar100, svhn-cifar10]}
runs:
  - method: [er, agem, mer]
    writer: [ring, reservoir, mof-ring, mof-reservoir, unforgettable-ring, unforgettable-reservoir]
    per_class: [1, 3, 5]
  - method: [finetune, ewc, mas, rwalk, pnn, single-task, multi-task]
