# Combined Replay, Figure 8: the strength of the noise, on MNIST with 10 slots.
#
# Command:  raycl run cr-fig8
# Cost:     42 runs; an estimated 53 minutes on one CPU core.
# Expected: in the paper, combined-replay rises with noise; ahbn gains from 0.1 to 0.3 and loses beyond.
name: cr-fig8
seeds: 3
runs:
  - stream: split-mnist
    method: [combined-replay, ahbn]
    buffer_size: 10
    noise: [0, 0.05, 0.1, 0.2, 0.3, 0.5, 1]
