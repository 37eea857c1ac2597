# Combined Replay, Table 2: forgetting with one slot a class.
#
# Command:  raycl run cr-table2
# Cost:     45 runs; an estimated 24 hours on one CPU core.
# Expected: in the paper, combined-replay forgets least of the methods that learn: 0.71, 0.26 and 0.39.
name: cr-table2
seeds: 3
base: {method: [combined-replay, ahb, ahbn, icarl-fc, er]}
runs:
  - {stream: [split-mnist, cifar10-features, cifar100-features], per_class: 1}
