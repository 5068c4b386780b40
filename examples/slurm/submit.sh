#!/usr/bin/env bash
# Runs opgauge as a Slurm job array, then merges the shards into DIR/merged and applies the gates.
#
#   submit.sh SHARDS DIR [ARGUMENTS OF `opgauge run`]...
#
# Every node must see DIR, the opgauge on PATH and $OPGAUGE_HOME, with the backend installed.
# Choose a partition or a time limit with SBATCH_PARTITION and SBATCH_TIMELIMIT. Submitting to the
# same DIR again completes shards that were stopped, and measures the others afresh.
# The exit status is the one that `opgauge run` would give.
# Not `set -u`, under which a bash older than 4.4 takes an empty array for an unset one.
set -eo pipefail
shards=${1:?the number of shards} dir=${2:?the output folder}
shift 2
mkdir -p "$dir"
rm -f "$dir"/shard-*.status "$dir"/merged/{results.json,junit.xml,report.html}
touch "$dir/submitted"

# The merge takes the gates. The shards take them too, to rerun what fails, unless it is blessed.
run=() gates=() bless=
while [ $# -gt 0 ]; do
    case $1 in
        --fail-on | --baseline) gates+=("$1" "${2:?$1 needs a value}") && shift ;;
        --check | --fail-on=* | --baseline=*) gates+=("$1") ;;
        --bless) gates+=("$1") bless=1 ;;
        *) run+=("$1") ;;
    esac
    shift
done
if [ -n "$bless" ]; then run=(--check "${run[@]}"); else run=("${gates[@]}" "${run[@]}"); fi

array=$(sbatch --parsable --job-name=opgauge --array="1-$shards" --requeue \
    --cpus-per-task="${CPUS:-4}" --output="$dir/shard-%a.log" /dev/stdin "$shards" "$dir" "${run[@]}" <<'JOB'
#!/usr/bin/env bash
shards=$1 dir=$2 k=$SLURM_ARRAY_TASK_ID
shift 2
opgauge run --shard "$k/$shards" --out "$dir/shard-$k" --jobs "$SLURM_CPUS_PER_TASK" --resume "$@"
status=$?
echo "$status" > "$dir/shard-$k.status"
exit "$status"
JOB
)

# `afterany`, so that a shard that died is reported.
sbatch --wait --job-name=opgauge-merge --dependency="afterany:${array%%;*}" \
    --output="$dir/merge.log" /dev/stdin "$shards" "$dir" "${gates[@]}" <<'JOB'
#!/usr/bin/env bash
shards=$1 dir=$2 parts=() trouble=0
shift 2
for k in $(seq "$shards"); do
    status=$(cat "$dir/shard-$k.status" 2> /dev/null) || status=none
    case $status in
        # Whether a gate failed is for the merge to say.
        0 | 1) parts+=("$dir/shard-$k") && continue ;;
        3) [ "$trouble" = 2 ] || trouble=3 ;;
        *) trouble=2 ;;
    esac
    echo "shard $k/$shards ended with status $status: see $dir/shard-$k.log"
    # A shard that could not start leaves an earlier night's results, which must not be merged.
    record=$dir/shard-$k/results.json
    [ -e "$record" ] || record=$dir/shard-$k/journal.jsonl
    if [ "$record" -nt "$dir/submitted" ]; then parts+=("$dir/shard-$k"); fi
done
opgauge report "${parts[@]}" --out "$dir/merged" "$@"
status=$?
exit $((trouble ? trouble : status))
JOB
