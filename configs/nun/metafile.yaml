Collections:
  - Name: NUN
    Paper:
      Title: 'Nested Unfolding Network for Real-World Concealed Object Segmentation'
      URL: https://arxiv.org/abs/2511.18164
    README: configs/nun/README.md
# Each model is built in: `mmcos predict NAME` and `mmcos.load(NAME)` take its name.
Models:
  - Name: camouflage-degraded
    In Collection: NUN
    Config: configs/nun/nun_dinov2-b_cod-combined.py
    Metadata:
      Training Data: CAMO and a sample of COD10K, degraded
      Architecture: [DINOv2-B, NUN]
    Results:
      - Task: Camouflaged Object Segmentation
        Dataset: CAMO, with combined degradation at medium
        Metrics: {S-measure: FILL, MAE: FILL}
      - Task: Camouflaged Object Segmentation
        Dataset: COD10K (a sample of a tenth), with combined degradation at medium
        Metrics: {S-measure: FILL, MAE: FILL}
      - Task: Camouflaged Object Segmentation
        Dataset: NC4K (a sample of a tenth), with combined degradation at medium
        Metrics: {S-measure: FILL, MAE: FILL}
