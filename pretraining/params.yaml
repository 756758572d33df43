# The pretraining of the shipped model. docs/model.md says what each key does.
name: planemark-pretraining
seed: 0

compute:
  device: auto
  workers: null
  checkpoint_seconds: 60
  ray_address: null

sources:
  photos:
    - ../backgrounds/*.jpg
    - packages/usr/share/backgrounds/**/*.jpg
    - packages/usr/share/wallpapers/*/contents/images/*.jpg
  cutouts:
    - packages/usr/share/tuxpaint/stamps/**/*.png
    - packages/usr/share/openclipart/png/**/*.png
  fonts:
    - packages/usr/share/fonts/**/*.[ot]tf
  most_cutouts: 4500

encoder:
  pictures: 8000
  drawings: 2200
  grounds: 1500
  input_side: 160
  steps: 20000
  batch_size: 12
  learning_rate: 0.003
  warmup_share: 0.01
  weight_decay: 0.03
  optimizer: muon
  decay: linear
  patience: null
  backbone_rate_share: 1
  stem_share: 1
  views:
    size: [0.165, 1.0]
    least_squash: 0.38
    keystone: 0.3
    occlusion: 0.35
    dashcam: 0.4
    wear: 0.55
    no_target: 0.02
    stable_warp: 0.05
    surroundings: 0.6
    several: true
    bend: 0.03
    cropped: 0
  polish:
    steps: 5000
    learning_rate: 0.0009
    cropped: 0.7
    least_squash: 0.33

fitter:
  designs: 8000
  streets: 1600
  steps: 4200
  batch_size: 6
  learning_rate: 0.006
  warmup_share: 0.005
  weight_decay: 0.02
  optimizer: muon
  decay: linear
  patience: null

judge:
  frames: 1500

calibration:
  targets: 24
  scenes: 144

verdict:
  pictures: 1400
