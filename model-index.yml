Import:
  - configs/drrnet/metafile.yaml
  - configs/nun/metafile.yaml
