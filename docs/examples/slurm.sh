#!/usr/bin/env bash
# UNTRIED: a starting point. Submit it from a checkout on a shared disk, after `./run ray get-auth-token --generate`.
#SBATCH --nodes=4 --ntasks-per-node=1 --gpus-per-node=1 --cpus-per-task=8 --time=12:00:00
set -euo pipefail
source .venv/bin/activate
export RAY_AUTH_MODE=token
head=$(hostname)

ray start --head --num-cpus="$SLURM_CPUS_PER_TASK"
srun --nodes=$((SLURM_NNODES - 1)) --ntasks=$((SLURM_NNODES - 1)) --exclude="$head" \
  ray start --block --address="$head:6379" --num-cpus="$SLURM_CPUS_PER_TASK" &

# Workers are used as they join. If the job is pre-empted, submitting it again resumes the sweep.
python sweep.py -m experiment=paper_mixture model=opt-1.3b cluster.address="$head:6379" cluster.gpus=1
