# Combined Replay, Table 2 and Figures 6 to 8.
#
# Command:  raycl run cr-all
# Cost:     381 runs; an estimated 203 hours on one CPU core.
# Expected: see cr-table2 and cr-fig6 to cr-fig8. `python -m raycl.analysis.combined_replay` draws them all.
name: cr-all
seeds: 3
base: {method: [combined-replay, ahb, ahbn, icarl-fc, er]}
runs:
  - {stream: [split-mnist, cifar10-features, cifar100-features], per_class: [1, 2, 5, 10, 20]}
  - {stream: cifar10-features, buffer_size: 100, reinjections: [0, 1, 2, 3, 4, 5, 6, 7, 8]}
  - stream: split-mnist
    method: [combined-replay, ahbn]
    buffer_size: 10
    noise: [0, 0.05, 0.1, 0.2, 0.3, 0.5, 1]
