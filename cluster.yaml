# A Ray cluster for raycl on AWS: a small head, and spot GPU workers that scale from zero.
# It passes Ray's schema, but has not been launched on a cloud. docs/cluster.md has the details.
#
# Fill in ImageId below. Then, from this folder:
#   pip install boto3 && ray get-auth-token --generate
#   ray up cluster.yaml
#   ray dashboard cluster.yaml      # an SSH tunnel; leave it open
#   raycl submit per-table3 --address http://127.0.0.1:8265
#   ray down cluster.yaml           # after fetching: the head's disk goes with it
cluster_name: raycl
auth_mode: token  # `ray up` copies this machine's token to the nodes
max_workers: 8
upscaling_speed: 8.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it holds the driver, the data and the results, so no trial may use up its memory
    node_config:
      InstanceType: m6i.xlarge
      # Ray's default image is too old for torch. This prints a current one for the region:
      #   aws ssm get-parameter --region us-west-2 --query Parameter.Value --output text \
      #     --name /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
      ImageId: &image ami-FILL-IN
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge  # one A10G
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      BlockDeviceMappings: *disk

# What pip needs to install raycl, and no results or data.
file_mounts:
  ~/raycl/pyproject.toml: pyproject.toml
  ~/raycl/README.md: README.md
  ~/raycl/raycl: raycl
  ~/raycl/sweeps: sweeps
  ~/raycl/analysis/combined_replay.py: analysis/combined_replay.py
  ~/raycl/analysis/dark_experience.py: analysis/dark_experience.py
  ~/raycl/analysis/prioritized_replay.py: analysis/prioritized_replay.py
  ~/raycl/analysis/published.csv: analysis/published.csv
rsync_exclude: ["**/__pycache__"]

# Each node installs as it starts, so the pins give every node the same arithmetic. The machine that submits
# needs this minor version of Ray, and may have any Python and torch that raycl accepts.
setup_commands:
  - python3 -m pip install --user uv
  - test -d ~/venv || ~/.local/bin/uv venv --python 3.14 ~/venv
  - >-
    ~/.local/bin/uv pip install --python ~/venv ~/raycl boto3
    "ray[default,tune]==2.61.0" torch==2.16.0 torchvision==0.29.2 timm==1.1.0 numpy==2.6.0
  - grep -q venv/bin/activate ~/.bashrc || echo 'source ~/venv/bin/activate' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - source ~/venv/bin/activate && ray stop
  - >-
    source ~/venv/bin/activate && ulimit -n 65536 &&
    ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - source ~/venv/bin/activate && ray stop
  - >-
    source ~/venv/bin/activate && ulimit -n 65536 &&
    ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
