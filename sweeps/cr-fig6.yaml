# Combined Replay, Figure 6: reinjections against copies, on CIFAR-10 with 100 slots.
#
# Command:  raycl run cr-fig6
# Cost:     135 runs; an estimated 99 hours on one CPU core.
# Expected: in the paper, 1 to 3 reinjections give all the gain, and copies do not move the baselines.
name: cr-fig6
seeds: 3
base: {method: [combined-replay, ahb, ahbn, icarl-fc, er]}
runs:
  - {stream: cifar10-features, buffer_size: 100, reinjections: [0, 1, 2, 3, 4, 5, 6, 7, 8]}
