#!/bin/bash
# The paper's run. From an activated environment: sbatch docs/train.slurm DATA RUN [key=value ...]
#SBATCH --job-name=hoi
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --mem=128G
#SBATCH --time=04:00:00
#SBATCH --requeue
# SIGTERM makes the run save and stop. Submit the same line again to continue.
#SBATCH --signal=TERM@120
set -euo pipefail

head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
# srun does not inherit the cores, and torchrun would otherwise kill a save after 30 s.
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" torchrun --shutdown-timeout 110 \
    --nnodes "$SLURM_JOB_NUM_NODES" --nproc-per-node "$SLURM_GPUS_ON_NODE" \
    --rdzv-backend c10d --rdzv-id "$SLURM_JOB_ID" --rdzv-endpoint "$head:29500" \
    -m hoi_cli train --config paper --data "$1" --out "$2" --resume "${@:3}"
