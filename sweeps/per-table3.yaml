# Prioritized Experience Replay, Table 3 and Figure 1: Permuted MNIST, 1 slot a class.
#
# Command:  raycl run per-table3
# Cost:     125 runs; an estimated 35 minutes on one CPU core.
# Expected: the paper has 62 to 75% with replay, led by mer with mof-reservoir, and 58% for finetune.
name: per-table3
seeds: 5
base: {stream: permuted-mnist}
runs:
  - method: [er, agem, mer]
    writer: [ring, reservoir, mof-ring, mof-reservoir, unforgettable-ring, unforgettable-reservoir]
    per_class: 1
  - method: [finetune, ewc, mas, rwalk, pnn, single-task, multi-task]
