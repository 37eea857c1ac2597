# Replay against fine-tuning, on 1,797 real digits that need no download.
#
# Command:  raycl run quickstart
# Cost:     12 runs; seconds on any CPU.
# Expected: fine-tuning remembers only the last two digits (about 20%); replay keeps most of all ten.
name: quickstart
seeds: 3
base: {stream: split, dataset: digits, classes_per_task: 2, epochs: 5, lr: 0.1}
runs:
  - {method: finetune}
  - {method: er, writer: [ring, reservoir, mof-reservoir], per_class: 5}
