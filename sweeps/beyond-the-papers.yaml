# Later baselines beside both papers' methods, on ResNet50 features of CIFAR-10 in 5 tasks of 2 classes.
#
# Command:  raycl run beyond-the-papers && raycl report beyond-the-papers
# Cost:     108 runs; an estimated 23 hours on one CPU core.
# Expected: class means and ridge regression are hard to beat. Read the report's accuracy against bytes.
#
# A row of features is 8 kB. `ncm` keeps the bytes of 20 rows and `ridge` those of 4,130, so the memories here
# have those sizes, and one between. Importances and stored logits count as kept bytes too.
name: beyond-the-papers
seeds: 3
base: {stream: split, dataset: cifar10, features: resnet50, classes_per_task: 2}
runs:
  - method: [ncm, ridge]
  - method: [finetune, ewc, mas, rwalk]
  - method: [er, agem, mer, derpp, er-ace, gdumb]
    buffer_size: &sizes [20, 200, 4130]
  - {method: er, writer: mof-reservoir, buffer_size: *sizes}
  # These keep their paper's network and training.
  - method: [combined-replay, ahb]
    buffer_size: *sizes
    hidden: 1000x1000
    activation: mish
    lr: 1e-4
    epochs: 30
  - {method: icarl-fc, buffer_size: *sizes, hidden: 1000x1000, activation: mish, epochs: 2, reinjections: 4}
