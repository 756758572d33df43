# The pipeline's graph. `dvc repro` and `planemark run` both follow it.
vars:
  - code: .planemark/code

stages:
  # Links to the installed source, so that a change to it or an upgrade reruns the stages.
  link_code:
    cmd: planemark link-code
    outs:
      - ${code}/linked:
          cache: false

  # Fingerprints each stage's own share of that source.
  hash_code:
    cmd: planemark hash-code
    deps:
      - ${code}/linked
      - ${code}/core
      - ${code}/stages
    outs:
      - ${code}/of:
          cache: false

  render:
    cmd: planemark stage render ${profile}
    params: [render]
    deps:
      - targets
      - ${code}/of/render
    outs: [data/references]

  synthesize:
    cmd: planemark stage synthesize ${profile}
    params: [seed, backgrounds, synthesize, "profiles.${profile}.synthesize"]
    deps:
      - data/references
      - ${backgrounds}
      - ${code}/of/synthesize
    outs:
      - data/shards/backgrounds
      - data/shards/roads
      - data/shards/keypoints_stage1
      - data/shards/keypoints_stage2
      - data/shards/keypoints_validation
      - data/shards/keypoints_test
      - data/shards/validation_scenes
      - data/shards/test_scenes

  keypoints_stage1:
    cmd: planemark stage keypoints_stage1 ${profile}
    params:
      - seed
      - processes
      - backbone_folder
      - keypoints_stage1
      - profiles.${profile}.keypoints_stage1
    deps:
      - data/references
      - data/shards/keypoints_stage1
      - data/shards/keypoints_validation
      - ${code}/of/keypoints_stage1
    outs: [models/keypoints_stage1]

  keypoints_stage2:
    cmd: planemark stage keypoints_stage2 ${profile}
    params: [seed, processes, keypoints_stage2, "profiles.${profile}.keypoints_stage2"]
    deps:
      - data/references
      - data/shards/keypoints_stage2
      - data/shards/keypoints_validation
      - models/keypoints_stage1
      - ${code}/of/keypoints_stage2
    outs: [models/keypoints_stage2]

  homonav:
    cmd: planemark stage homonav ${profile}
    params: [seed, processes, backgrounds, backbone_folder, homonav, "profiles.${profile}.homonav"]
    deps:
      - data/references
      - data/shards/backgrounds
      - data/shards/roads
      - data/shards/validation_scenes
      - harvest
      - labelled/train
      - ${backgrounds}
      - ${code}/of/homonav
    outs: [models/homonav]

  pairs:
    cmd: planemark stage pairs ${profile}
    params: [seed, processes, backbone_folder, pair_photos, pairs, "profiles.${profile}.pairs"]
    deps:
      - ${pair_photos}
      - ${code}/of/pairs
    outs: [models/pairs]

  bundle:
    cmd: planemark stage bundle ${profile}
    deps:
      - data/references
      - data/shards/validation_scenes
      - models/homonav
      - models/keypoints_stage2
      - ${code}/of/bundle
    outs: [models/bundle]

  evaluate:
    cmd: planemark stage evaluate ${profile}
    params:
      - evaluate
      - retraining.scenes_per_target
      - retraining.noise_sigmas
      - retraining.tolerance
    deps:
      - models/bundle
      - models/pairs
      - labelled
      - data/shards/keypoints_test
      - data/shards/test_scenes
      - ${code}/of/evaluate
    outs:
      - reports/report.html
      - reports/gate.json
      - reports/error_curves.csv
      - reports/homonav_curves.csv
    metrics: [reports/metrics.json, reports/times.json]

plots:
  - Photo targets:
      x: error
      y: {reports/error_curves.csv: [planemark, sift, orb]}
      x_label: E_size
      y_label: percent of targets within
  - HomoNav alone:
      x: error
      y: {reports/homonav_curves.csv: [pass 1, pass 2]}
      x_label: E_size
      y_label: percent of targets within
