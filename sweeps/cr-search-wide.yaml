# Combined Replay on MNIST with 10 slots: cr-search in a wider space, since its winner lay on the edge.
#
# Command:  raycl search cr-search-wide
# Cost:     56 runs; an estimated 2.5 hours on one CPU core, at 8 reinjections a run.
# Expected: the paper tried no noise over 1 and no more than 8 reinjections; docs/results.md has the outcome.
name: cr-search-wide
seeds: 5
base: {stream: split-mnist, method: combined-replay, buffer_size: 10}
search:
  samples: 24
  space:
    noise: {loguniform: [0.01, 3]}
    reinjections: {int: [0, 16]}
