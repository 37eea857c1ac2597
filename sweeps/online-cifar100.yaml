# Online learning on CIFAR-100, by the protocol and with the best settings of Soutif-Cormerais et al. (2023).
#
# Command:  raycl run online-cifar100
# Cost:     25 runs; an estimated 62 hours on one CPU core.
# Expected: no published value is set against it. The survey tests after every batch, and this after every 25.
name: online-cifar100
seeds: 5
base:
  stream: split
  dataset: cifar100
  classes_per_task: 5
  class_order: shuffled
  normalize: true
  network: resnet18
  conventions: pytorch
  augment: crop-flip
  updates: 3
  eval_every: 75
  writer: class-balanced
  write_after: step
  buffer_size: 2000
runs:
  - {method: er, lr: 0.0599}
  - {method: er-ace, lr: 0.0248}
  - {method: derpp, lr: 0.0135, alpha: 1.66e-7, beta: 1.74}
  - {method: mir, lr: 0.014, candidates: 128}
  - {method: scr, lr: 0.0818, temperature: 0.175, replay_batch: 118}
