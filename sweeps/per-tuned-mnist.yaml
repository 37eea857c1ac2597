# Table 3's methods on Permuted MNIST, with rates and λ chosen on the 3 tuning tasks.
#
# Command:  raycl run per-tuned-mnist
# Cost:     1,110 runs, then 125; an estimated 44 minutes on one CPU core.
# Expected: near per-table3. A candidate that diverges ranks last.
name: per-tuned-mnist
seeds: 5
base: {stream: permuted-mnist}
runs:
  - method: [er, agem, mer]
    writer: [ring, reservoir, mof-ring, mof-reservoir, unforgettable-ring, unforgettable-reservoir]
    per_class: 1
    tune: {lr: &rates [0.003, 0.01, 0.03, 0.1, 0.3, 1]}
  - method: [finetune, pnn, single-task, multi-task]
    tune: {lr: *rates}
  - method: ewc
    tune: {lr: *rates, strength: [1, 10, 100, 1e3, 1e4, 1e5]}
  - method: mas
    tune: {lr: *rates, strength: [0.01, 0.1, 1, 10, 100]}
  - method: rwalk
    tune: {lr: *rates, strength: [0.1, 1, 10, 100]}
