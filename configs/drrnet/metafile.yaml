Collections:
  - Name: DRRNet
    Paper:
      Title: 'DRRNet: Macro-Micro Feature Fusion and Dual Reverse Refinement for Camouflaged Object Detection'
      URL: https://arxiv.org/abs/2505.09168
    README: configs/drrnet/README.md
# Each model is built in: `mmcos predict NAME` and `mmcos.load(NAME)` take its name.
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
        Metrics: {S-measure: FILL, MAE: FILL}
      - Task: Camouflaged Object Segmentation
        Dataset: COD10K (a sample of a tenth)
        Metrics: {S-measure: FILL, MAE: FILL}
      - Task: Camouflaged Object Segmentation
        Dataset: NC4K (a sample of a tenth)
        Metrics: {S-measure: FILL, MAE: FILL}
  - Name: polyp
    In Collection: DRRNet
    Config: configs/drrnet/drrnet_dinov2-b_polyp.py
    Metadata:
      Training Data: Kvasir-SEG and CVC-ClinicDB
      Architecture: [DINOv2-B, DRRNet]
    Results:
      - Task: Polyp Segmentation
        Dataset: Kvasir
        Metrics: {S-measure: FILL, MAE: FILL}
