#!/usr/bin/env bash
# Explores as a Slurm job array, with one seed for each job, then merges the findings into DIR/merged.
#
#   explore.sh JOBS DIR [ARGUMENTS OF `opgauge explore`]...
#
# Every node must see DIR, the opgauge on PATH and $OPGAUGE_HOME, with the backend installed. The
# seeds count up from FIRST_SEED, by default the date followed by 0000, so each night tries new graphs.
# With BASELINE=FILE, the merge fails on any defect that the file does not list. A job that reaches
# its time limit still writes what it has found. The exit status is that of `opgauge report`,
# or 2 if a job wrote nothing.
set -euo pipefail
jobs=${1:?the number of jobs} dir=${2:?the output folder}
shift 2
first=${FIRST_SEED:-$(date +%Y%m%d)0000}
mkdir -p "$dir"
# A job that cannot start must not pass off an earlier night's findings as its own.
rm -f "$dir"/job-*/explore.json

array=$(sbatch --parsable --job-name=opgauge-explore --array="1-$jobs" --requeue \
    --cpus-per-task="${CPUS:-4}" --output="$dir/job-%a.log" /dev/stdin "$first" "$dir" "$@" <<'JOB'
#!/usr/bin/env bash
first=$1 dir=$2 k=$SLURM_ARRAY_TASK_ID
shift 2
exec opgauge explore --seed "$((first + k))" --out "$dir/job-$k" --jobs "$SLURM_CPUS_PER_TASK" "$@"
JOB
)

# `afterany`, so that a job that died is reported.
sbatch --wait --job-name=opgauge-merge --dependency="afterany:${array%%;*}" \
    --output="$dir/merge.log" /dev/stdin "$jobs" "$dir" ${BASELINE:+--baseline "$BASELINE"} <<'JOB'
#!/usr/bin/env bash
jobs=$1 dir=$2 parts=() trouble=0
shift 2
for k in $(seq "$jobs"); do
    [ -e "$dir/job-$k/explore.json" ] && parts+=("$dir/job-$k") && continue
    echo "job $k wrote nothing: see $dir/job-$k.log"
    trouble=2
done
opgauge report "${parts[@]}" --out "$dir/merged" "$@"
status=$?
exit $((trouble ? trouble : status))
JOB
