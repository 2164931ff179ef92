#!/usr/bin/env bash
# Train and score every model of docs/results.md. It goes on from where it was stopped.
# Usage: benchmarks/results.sh DATA_DIR OUT_DIR, where DATA_DIR holds cod, polyp, polypgen, camera-trap, plain-scenes,
# low-light, cod10k-sample, tiles and cracks.
set -euo pipefail
data=$1 out=$2 here=$(dirname "$0")

score() {  # MODEL DATASET NAME [OPTION ...]
    mmcos test "$1" --data-root "$2" --work-dir "$out/$3" "${@:4}"
}
run() {  # DATASET NAME [CONFIG]
    time mmcos train "${@:3}" --data-root "$1" --work-dir "$out/$2" --resume
    score "$out/$2/model.pth" "$1" "$2"
}

python "$here/subsets.py" "$data" "$out/data"
for model in camouflage camouflage-fast; do
    score $model "$data/cod" $model
    # These have no masks, and folders.csv counts the photos that are marked.
    mmcos predict $model "$data/camera-trap/late" --out "$out/$model-trap" --pictures none
    mmcos predict $model "$data/plain-scenes" --out "$out/$model-scenes" --pictures none
done
for model in polyp polyp-fast; do
    score $model "$data/polyp" $model
    score $model "$data/polyp" $model-fp32 --no-fast
    score $model "$data/polypgen" $model-polypgen
done
score camouflage-fast "$data/cod" camouflage-fast-fp32 --no-fast
mmcos export camouflage "$out/int8.onnx" --int8
mmcos predict "$out/int8.onnx" "$data/cod/TestDataset/CAMO/Imgs" --out "$out/int8" --no-second-look
mmcos eval "$out/int8" "$data/cod/TestDataset/CAMO/GT"

run "$data/cod" cod drrnet_dinov2-s_custom-quick
run "$out/data/cod-30" cod-30
run "$data/tiles" tiles
run "$data/cracks" cracks
score "$out/cracks/model.pth" "$out/data/mosaic" mosaic
run "$data/polyp" nun-r18 nun_r18_polyp-quick

score polyp-fast "$out/data/centre5" centre5-before
run "$out/data/centre5" centre5 --load-from polyp-fast
python "$here/reviewing.py" camouflage-fast "$data/camera-trap/early" "$out/data/reviewed"
mmcos train --data-root "$out/data/reviewed" --load-from camouflage-fast --work-dir "$out/reviewed" --resume \
    --cfg-options train_cfg.max_iters=20
mmcos predict "$out/reviewed/model.pth" "$data/camera-trap/late" --out "$out/reviewed-trap" --pictures none

camo=$data/cod/TestDataset/CAMO
score camouflage-degraded "$camo" degraded
mmcos predict camouflage-degraded "$data/camera-trap/late" --out "$out/degraded-trap" --pictures none
mmcos predict camouflage-degraded "$out/data/night/late" --out "$out/degraded-night" --pictures none
python "$here/restoration.py" camouflage-degraded "$data/low-light/dark" --clean "$data/low-light/bright" --half 1
python "$here/restoration.py" camouflage-degraded "$data/cod10k-sample/Image" --half 1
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
