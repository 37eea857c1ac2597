# Combined Replay, Figure 7: accuracy over tasks, and against the size of the memory.
#
# Command:  raycl run cr-fig7
# Cost:     225 runs; an estimated 115 hours on one CPU core.
# Expected: in the paper, combined-replay leads by about 20 points at 100 slots on CIFAR-100; all meet at 2,000.
name: cr-fig7
seeds: 3
base: {method: [combined-replay, ahb, ahbn, icarl-fc, er]}
runs:
  - {stream: [split-mnist, cifar10-features, cifar100-features], per_class: [1, 2, 5, 10, 20]}
