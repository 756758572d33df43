# Every tunable of the pipeline. docs/params.md says what each one does.
format: 2
name: planemark            # of the MLflow experiment and the registered model
profile: quick
seed: 0
backgrounds: backgrounds   # a folder of photos that do not show your targets
pair_photos: backgrounds   # a folder of any photos, for the pair regressor
backbone_folder: null      # a folder of NAME.safetensors, instead of the Hugging Face hub
processes: 1               # above 1, training runs under torchrun

# How the work is done, not what comes of it: a change in these two trains nothing again.
compute:
  device: auto
  workers: null
  checkpoint_seconds: 30
  ray_address: null

retraining:
  side_by_side: null
  retries: 2
  retry_seconds: 10
  scenes_per_target: 24
  noise_sigmas: 2.5
  tolerance: 0.03
  commit: false

render:
  longest_side: 768

synthesize:
  rows_per_shard: 200
  clutter_share: 0.5
  templates:
    rotation_degrees: 15
    scale: [0.5, 1.0]
    translation: 0.05
    shear_degrees: 10
    geometric_share: 0.95
    part_share: 1
    photometric_share: 0.3
    solarize_share: 0
    elastic_share: 0
    worn_share: 0.1
  scenes:
    size: [0.07, 0.7]
    least_squash: 0.5
    keystone: 0.25
    occlusion: 0.4
    dashcam: 0.3
    wear: 0.7
    no_target: 0.15

keypoints_stage1:
  keypoints: 3
  head: light
  objective: repaired
  evened: true
  dropout: 0
  backbone_rate_share: 0.5
  stem_share: 0.15
  warmup_share: 0.1
  weight_decay: 0.01
  optimizer: muon
  decay: linear
  patience: null
  losses:   # each weight is [at the first step, at the last]
    equivariance: [1, 10]
    peakiness: [0, 3]
    mask_mass: [0.3, 0.3]
    mask_depth: [0.3, 1]
    spread: [0.15, 0.15]
    repulsion: [1, 1]
    reprojection: [0, 0]
  printed_losses:   # with objective: printed
    equivariance_rotation: 0.1
    equivariance_affine: 0.1
    mask: 0.3
    peakiness: 0.2
    repulsion: 0.3
    reprojection: 0

keypoints_stage2:
  backbone_rate_share: 0.5
  stem_share: 0
  warmup_share: 0.05
  weight_decay: 0.01
  optimizer: muon
  decay: linear
  patience: null
  losses:
    equivariance: [10, 10]
    peakiness: [3, 3]
    mask_mass: [0.3, 0.3]
    mask_depth: [1, 1]
    spread: [0.15, 0.15]
    repulsion: [1, 1]
    reprojection: [20, 20]
  printed_losses:
    equivariance_rotation: 0
    equivariance_affine: 0.1
    mask: 0
    peakiness: 0.5
    repulsion: 0
    reprojection: 0.4

homonav:
  head: encoder
  input_width: null
  steps_for_targets: 8
  harvest_share: 0.3
  backbone_rate_share: 0.5
  stem_share: 0.1
  warmup_share: 0.05
  weight_decay: 0.02
  optimizer: muon
  decay: linear
  patience: null
  encoder:
    rate_share: 0.25
    made_up_share: 0.25
    made_up: 400
  grid:
    neck: straight
    neighbourhood: 8
    background_weight: 0.1
    offset_weight: 5
    keypoint_confidence_weight: 1
    sample_confidence_weight: 1
  fine_tuning:   # a copy for each target, which makes its second pass
    steps: 0
    learning_rate: 0.00001
  views:
    size: [0.15, 1.3]
    least_squash: 0.45
    keystone: 0.3
    occlusion: 0.4
    dashcam: 0.45
    wear: 0.6
    no_target: 0.05
    stable_warp: 0.2
    surroundings: 0.5
    several: true
    bend: 0.02
    cropped: 0.3

pairs:
  method: fit
  # The rest is for method: regressor.
  matching: correlation
  transforms: [affine, homography, spline]
  warping: descriptors
  most_photos: 20000
  steps: 1000
  batch_size: 16
  learning_rate: 0.001
  warmup_share: 0.05
  weight_decay: 0.01
  optimizer: muon
  decay: linear
  patience: null

evaluate:
  worst_cases: 8
  shape_scenes: 40
  augmented_per_photo: 1

# The chosen profile is laid over the sections above.
profiles:
  smoke:   # wiring only
    synthesize:
      stage1_per_shape: 16
      stage2_per_shape: 8
      test_per_shape: 4
      backgrounds: 16
      validation_scenes: 4
      test_scenes_per_target: 1
      scene_side: 512
    keypoints_stage1:
      backbone: mobilenetv4_conv_small.e2400_r224_in1k
      input_side: 64
      width: 16
      steps: 10
      batch_size: 8
      learning_rate: 0.003
    keypoints_stage2:
      steps: 5
      batch_size: 8
      learning_rate: 0.0006
    homonav:
      backbone: mobilenetv4_conv_small.e2400_r224_in1k
      input_side: 96
      width: 64
      steps: 20
      batch_size: 8
      learning_rate: 0.004
    pairs:
      backbone: mobilenetv4_conv_small.e2400_r224_in1k
      input_side: 176

  quick:   # a useful model on two CPU cores
    synthesize:
      stage1_per_shape: 300
      stage2_per_shape: 100
      test_per_shape: 40
      backgrounds: 1000
      validation_scenes: 48
      test_scenes_per_target: 10
      scene_side: 1024
    keypoints_stage1:
      backbone: mobilenetv4_conv_small.e2400_r224_in1k
      input_side: 96
      width: 32
      steps: 350
      batch_size: 20
      learning_rate: 0.005
    keypoints_stage2:
      steps: 120
      batch_size: 20
      learning_rate: 0.001
    homonav:
      backbone: mobilenetv4_conv_small.e2400_r224_in1k
      input_side: 160
      width: 96
      steps: 400
      batch_size: 16
      learning_rate: 0.005
    pairs:
      backbone: vit_small_patch14_reg4_dinov2.lvd142m
      input_side: 420

  full:   # for a GPU
    synthesize:
      stage1_per_shape: 2000
      stage2_per_shape: 500
      test_per_shape: 500
      backgrounds: 4000
      validation_scenes: 200
      test_scenes_per_target: 50
      scene_side: 1024
    keypoints_stage1:
      backbone: mobilenetv4_conv_small.e2400_r224_in1k
      input_side: 128
      width: 32
      steps: 900
      batch_size: 24
      learning_rate: 0.004
    keypoints_stage2:
      steps: 300
      batch_size: 24
      learning_rate: 0.0008
    homonav:
      backbone: mobilenetv4_conv_small.e2400_r224_in1k
      input_side: 160
      width: 96
      steps: 8000
      batch_size: 128
      learning_rate: 0.006
      stem_share: 1
    pairs:
      backbone: vit_small_patch14_reg4_dinov2.lvd142m
      input_side: 420

  paper:   # the published networks, losses and schedules: days on a GPU
    synthesize:
      stage1_per_shape: 2000
      stage2_per_shape: 500
      test_per_shape: 500
      backgrounds: 4000
      validation_scenes: 200
      test_scenes_per_target: 87
      scene_side: 1024
      templates:
        geometric_share: 0.8
        part_share: 0.7
        photometric_share: 0.7
        solarize_share: 0.7
        elastic_share: 0.7
        worn_share: 0
    keypoints_stage1:
      backbone: vgg16.tv_in1k
      head: table1
      objective: printed
      evened: false
      dropout: 0.5
      input_side: 224
      width: 256
      steps: 93750   # 300 epochs of five shapes
      batch_size: 32
      learning_rate: 0.0001
      backbone_rate_share: 1
      stem_share: 1
      warmup_share: 0
      weight_decay: 0
      optimizer: adam
      decay: none
    keypoints_stage2:
      steps: 23500
      patience: 400   # five epochs
      batch_size: 32
      learning_rate: 0.00001
      backbone_rate_share: 1
      stem_share: 1
      warmup_share: 0
      weight_decay: 0
      optimizer: adam
      decay: none
    homonav:
      backbone: resnet18.tv_in1k
      head: grid
      input_side: 256
      input_width: 384
      width: 1024
      steps: 300000
      steps_for_targets: null
      batch_size: 64
      learning_rate: 0.001
      backbone_rate_share: 0.1
      stem_share: 1
      warmup_share: 0.005
      weight_decay: 0
      optimizer: adam
      decay: cosine
      views:
        size: [0.13, 1.1]
        no_target: 0
        stable_warp: 0.3
        several: false
        bend: 0
    pairs:
      method: regressor
      backbone: vgg16.tv_in1k
      input_side: 240
      warping: pixels
      steps: 25000   # 20 epochs of 20,000 pairs
      warmup_share: 0
      weight_decay: 0
      optimizer: adam
      decay: none
