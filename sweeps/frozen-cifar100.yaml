# CIFAR-100 on a frozen ViT-B/16, as B0 Inc10 and B50 Inc10: methods with no gradient beside replay.
#
# Command:  raycl run frozen-cifar100
# Cost:     48 runs; an estimated 44 minutes on one CPU core, and some 8 hours for the features.
# Expected: McDonnell et al. (2023) have 83.4% for class means, 87.0 for ridge regression and 89.0 for ranpac.
name: frozen-cifar100
seeds: 3
base:
  stream: split
  dataset: cifar100
  features: timm/vit_base_patch16_224.augreg_in21k
  class_order: 1993
  classes_per_task: 10
  first_task_classes: [null, 50]
runs:
  - {method: ncm, distance: cosine}
  - {method: [ridge, slda, ranpac]}
  - {method: fecam, power: 1, gamma2: 0, unit_inputs: true}
  - {method: [er, derpp, combined-replay], buffer_size: 2000}
