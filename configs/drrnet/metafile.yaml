Collections:
  - Name: DRRNet
    Paper:
      Title: 'DRRNet: Macro-Micro Feature Fusion and Dual Reverse Refinement for Camouflaged Object Detection'
      URL: https://arxiv.org/abs/2505.09168
    README: configs/drrnet/README.md
# Each model is built in: `mmcos predict NAME` and `mmcos.load(NAME)` take its name. `camouflage` is scored with its second look.
Models:
  - Name: camouflage
    In Collection: DRRNet
    Config: configs/drrnet/drrnet_dinov2-b_cod.py
    Metadata:
      Training Data: CAMO and a sample of COD10K
      Architecture: [DINOv2-B, DRRNet]
    Results:
      - Task: Camouflaged Object Segmentation
        Dataset: CAMO
        Metrics: {S-measure: 0.913, MAE: 0.037}
      - Task: Camouflaged Object Segmentation
        Dataset: COD10K (a sample of a tenth)
        Metrics: {S-measure: 0.902, MAE: 0.022}
  - Name: polyp
    In Collection: DRRNet
    Config: configs/drrnet/drrnet_dinov2-b_polyp-tuning.py
    Metadata:
      Training Data: Kvasir-SEG, CVC-ClinicDB and PolypGen
      Architecture: [DINOv2-B, DRRNet]
    Results:
      - Task: Polyp Segmentation
        Dataset: Kvasir
        Metrics: {S-measure: 0.932, MAE: 0.023}
      - Task: Polyp Segmentation
        Dataset: PolypGen (centre 5)
        Metrics: {S-measure: 0.815, MAE: 0.023}
