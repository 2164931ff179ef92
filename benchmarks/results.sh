#!/usr/bin/env bash
# Train and score every model of docs/results.md. It goes on from where it was stopped.
# Usage: benchmarks/results.sh DATA_DIR OUT_DIR, where DATA_DIR holds cod, polyp, polypgen, camera-trap, plain-scenes,
# tiles and cracks.
set -euo pipefail
data=$1 out=$2

score() {  # MODEL DATASET NAME [OPTION ...]
    mmcos test "$1" --data-root "$2" --work-dir "$out/$3" "${@:4}"
}
run() {  # DATASET NAME [CONFIG]
    time mmcos train "${@:3}" --data-root "$1" --work-dir "$out/$2" --resume
    score "$out/$2/model.pth" "$1" "$2"
}

score camouflage "$data/cod" camouflage
# These have no masks, and folders.csv counts the photos that are marked.
mmcos predict camouflage "$data/camera-trap/late" --out "$out/camera-trap" --pictures none
mmcos predict camouflage "$data/plain-scenes" --out "$out/plain-scenes" --pictures none
score polyp "$data/polyp" polyp
score polyp "$data/polypgen" polypgen
mmcos export camouflage "$out/int8.onnx" --int8
mmcos predict "$out/int8.onnx" "$data/cod/TestDataset/CAMO/Imgs" --out "$out/int8" --no-second-look
mmcos eval "$out/int8" "$data/cod/TestDataset/CAMO/GT"

python "$(dirname "$0")/subsets.py" "$data" "$out/data"
run "$data/cod" cod
run "$out/data/cod-30" cod-30
run "$data/tiles" tiles
run "$data/cracks" cracks
score "$out/cracks/model.pth" "$out/data/mosaic" mosaic
run "$data/polyp" nun-r18 nun_r18_polyp-quick

camo=$data/cod/TestDataset/CAMO
score camouflage-degraded "$camo" degraded
score camouflage-degraded "$camo" degraded-clean --degradation none
short() {  # NAME SEED CONFIG [SETTING ...]
    mmcos train "$3" --data-root "$data/cod" --size 224 --seed "$2" --work-dir "$out/$1-$2" --resume \
        --cfg-options train_cfg.max_iters=400 train_cfg.val_interval=400 train_dataloader.batch_size=8 \
        train_dataloader.num_workers=0 "${@:4}"
}
for seed in 0 1; do
    short plain $seed baseline_dinov2-s_cod-combined model.clean_teacher=False
    short teacher $seed baseline_dinov2-s_cod-combined
    short nun $seed nun_dinov2-s_cod-combined
    mmcos robustness plain="$out/plain-$seed/model.pth" teacher="$out/teacher-$seed/model.pth" \
        NUN="$out/nun-$seed/model.pth" --data-root "$camo" --degradations combined --out "$out/robustness-$seed"
done
