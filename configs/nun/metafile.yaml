Collections:
  - Name: NUN
    Paper:
      Title: 'Nested Unfolding Network for Real-World Concealed Object Segmentation'
      URL: https://arxiv.org/abs/2511.18164
    README: configs/nun/README.md
Models:
  # Built in: `mmcos predict` and `mmcos.load` take its name.
  - Name: camouflage-degraded
    In Collection: NUN
    Config: configs/nun/nun_dinov2-b_cod-combined-tuning.py
    Metadata:
      Training Data: CAMO and a sample of COD10K
      Architecture: [DINOv2-B, NUN]
    Results:
      - Task: Camouflaged Object Segmentation
        Dataset: CAMO (darkened, hazed and blurred)
        Metrics: {S-measure: 0.809, MAE: 0.098}
  # No weights are published for this model, which trains on a CPU in minutes.
  - Name: nun_r18_polyp-quick
    In Collection: NUN
    Config: configs/nun/nun_r18_polyp-quick.py
    Metadata:
      Training Data: Kvasir-SEG and CVC-ClinicDB
      Architecture: [ResNet-18, NUN]
    Results:
      - Task: Polyp Segmentation
        Dataset: Kvasir
        Metrics: {S-measure: 0.876, MAE: 0.052}
      - Task: Polyp Segmentation
        Dataset: CVC-ClinicDB
        Metrics: {S-measure: 0.846, MAE: 0.036}
