# Combined Replay on MNIST with 10 slots: a search of the noise and the number of reinjections.
#
# Command:  raycl search cr-search
# Cost:     56 runs; an estimated 92 minutes on one CPU core.
# Expected: more noise than the paper's 0.05 wins; docs/results.md has the outcome.
name: cr-search
seeds: 5
base: {stream: split-mnist, method: combined-replay, buffer_size: 10}
search:
  samples: 24
  space:
    noise: {loguniform: [0.01, 1]}
    reinjections: {int: [0, 8]}
