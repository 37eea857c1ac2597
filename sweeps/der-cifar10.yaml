# Dark Experience Replay, Table 2: Split CIFAR-10, with 200 and 500 slots.
#
# Command:  raycl run der-cifar10
# Cost:     85 runs; an estimated 7,600 hours on one CPU core.
# Expected: in the paper, derpp leads: 64.9 and 72.7%, where er has 44.8 and 57.7.
name: der-cifar10
seeds: 5
base: {stream: der-split-cifar10}
runs:
  - {method: [multi-task, finetune, oewc, si, lwf]}
  - {method: [er, gem, agem, icarl, der, derpp], buffer_size: [200, 500]}
