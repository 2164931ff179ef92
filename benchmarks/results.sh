#!/usr/bin/env bash
# Train and score every model of docs/results.md. It goes on from where it was stopped.
# Usage: [SIZE=128] [STEPS=700] benchmarks/results.sh POLYP_DIR OUT_DIR [KEY=VALUE ...]
set -euo pipefail
data=$1 out=$2 steps=${STEPS:-700}
common=(--data-root "$data" --size "${SIZE:-128}" --cfg-options randomness.seed=0 "${@:3}")

train() {  # NAME CONFIG STEPS [KEY=VALUE ...]
    mmcos train "$2" --work-dir "$out/$1" --resume "${common[@]}" "${@:4}" train_cfg.max_iters="$3" \
        train_cfg.val_interval=$(($3 / 4)) default_hooks.checkpoint.interval=$(($3 / 4))
}
score() {  # NAME CONFIG CONDITION
    mmcos test "$2" "$out/$1/model.pth" --work-dir "$out/$1/$3" --out "$out/$3/$1" "${common[@]}"
}
compare() {  # CONDITION BASELINE
    mmcos compare "$out/$1"/* --data-root "$data" --out "$out/$1-against-$2" --baseline "$2" \
        --measures dice dice_mean s_measure
}

for model in baseline drrnet nun; do
    train $model ${model}_r18_polyp-quick "$steps"
    score $model ${model}_r18_polyp-quick clean
done

plain=baseline_r18_polyp-quick-combined teacher=nun_r18_polyp-quick-combined_teacher
score baseline $plain degraded
while read -r name config length options; do
    train "$name" "$config" "$length" $options
    score "$name" "$config" degraded
done <<LIST
baseline-degraded $plain $steps
baseline-long $plain $((6 * steps))
nun-degraded nun_r18_polyp-quick-combined $steps
nun-teacher $teacher $steps
LIST
train nun-warm $teacher "$steps" load_from="$out/baseline-long/model.pth"
score nun-warm $teacher degraded

compare clean baseline
compare degraded baseline-degraded
compare degraded baseline-long
for name in nun-degraded nun-teacher nun-warm; do
    python "$(dirname "$0")/stages.py" "$out/$name/model.pth" --data-root "$data" --split test
done
mmcos robustness "$out"/{baseline,baseline-long,nun-warm}/model.pth --data-root "$data" --out "$out/robustness" \
    --degradations combined haze snow --measure dice
