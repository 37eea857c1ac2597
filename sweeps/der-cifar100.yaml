# Split CIFAR-100 as in Boschini et al. (2022), with 500 and 2,000 slots.
#
# Command:  raycl run der-cifar100
# Cost:     70 runs; an estimated 5,400 hours on one CPU core.
# Expected: in that paper, icarl leads these with 500 slots (46.5%), and derpp with 2,000 (53.6%).
name: der-cifar100
seeds: 5
base: {stream: der-split-cifar100}
runs:
  - {method: [multi-task, finetune]}
  - {method: [er, gdumb, er-ace, icarl, der, derpp], buffer_size: [500, 2000]}
