# How the shipped model is made. `make pretrain` runs it, and copies the result into the package.
vars:
  - core: ../pipeline_core

stages:
  collect:
    cmd: python -P -m tasks.pretraining collect
    params: [sources]
    deps:
      - ../backgrounds
      - packages.txt
      - ${core}/synthesis/materials.py
    outs: [data/materials]

  encoder:
    cmd: python -P -m tasks.pretraining encoder
    params: [seed, encoder]
    deps:
      - data/materials
      - ${core}/synthesis
      - ${core}/learn/common
      - ${core}/learn/encoder
      - ${core}/learn/views
    outs: [models/encoder]

  fitter:
    cmd: python -P -m tasks.pretraining fitter
    params: [seed, fitter]
    deps:
      - data/materials
      - ${core}/synthesis
      - ${core}/learn/common
      - ${core}/learn/fitter
    outs: [models/fitter]

  judge:
    cmd: python -P -m tasks.pretraining judge
    params: [seed, judge]
    deps:
      - data/materials
      - models/fitter
      - ${core}/engine/shape
      - ${core}/learn/fitter
      - ${core}/synthesis
    outs: [models/judge]

  verdict:
    cmd: python -P -m tasks.pretraining verdict
    params: [seed, verdict]
    deps:
      - data/materials
      - ${core}/engine/texture
      - ${core}/learn/verdict
      - ${core}/synthesis
    outs: [models/verdict]

  ship:
    cmd: python -P -m tasks.pretraining ship
    params: [seed, calibration, ../params.yaml: [synthesize, profiles.quick.synthesize]]
    deps:
      - data/materials
      - models/encoder
      - models/fitter
      - models/judge
      - models/verdict
      - ${core}/engine
      - ${core}/evaluate/odds.py
      - ${core}/learn/shipping.py
      - ${core}/synthesis
    outs: [models/shipped]
