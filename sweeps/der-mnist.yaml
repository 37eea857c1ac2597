# Dark Experience Replay, Table 2: Split, Permuted and Rotated MNIST, with 200 and 500 slots.
#
# Command:  raycl run der-mnist
# Cost:     225 runs; an estimated 82 minutes on one CPU core.
# Expected: in the paper, derpp leads: 85.6, 83.6 and 90.4% with 200 slots, where er has 80.4, 72.4 and 85.0.
name: der-mnist
seeds: 5
base: {stream: [der-split-mnist, der-permuted-mnist, der-rotated-mnist]}
runs:
  - {method: [multi-task, finetune, oewc, si]}
  - {method: lwf, stream: der-split-mnist}
  - {method: [er, gem, agem, der, derpp], buffer_size: [200, 500]}
  - {method: icarl, stream: der-split-mnist, buffer_size: [200, 500]}
