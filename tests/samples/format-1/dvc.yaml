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

  render:
    cmd: planemark stage render ${profile}
    params: [render]
    deps:
      - targets
      - ${code}/linked
      - ${code}/tasks/render.py
      - ${code}/pipeline_core/geometry.py
      - ${code}/pipeline_core/images.py
      - ${code}/pipeline_core/pyramid.py
      - ${code}/pipeline_core/targets
    outs: [data/references]

  synthesize:
    cmd: planemark stage synthesize ${profile}
    params: [seed, backgrounds, synthesize, "profiles.${profile}.synthesize"]
    deps:
      - data/references
      - ${backgrounds}
      - ${code}/tasks/synthesize.py
      - ${code}/pipeline_core/params.py
      - ${code}/pipeline_core/geometry.py
      - ${code}/pipeline_core/images.py
      - ${code}/pipeline_core/pyramid.py
      - ${code}/pipeline_core/shards.py
      - ${code}/pipeline_core/synthesis
      - ${code}/pipeline_core/targets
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
      - warm_start
      - backbone_folder
      - keypoints_stage1
      - profiles.${profile}.keypoints_stage1
    deps:
      - data/references
      - data/shards/keypoints_stage1
      - data/shards/keypoints_validation
      - ${code}/tasks/keypoints_stage1.py
      - ${code}/tasks/training.py
      - ${code}/pipeline_core/params.py
      - ${code}/pipeline_core/shards.py
      - ${code}/pipeline_core/synthesis/poses.py
      - ${code}/pipeline_core/geometry.py
      - ${code}/pipeline_core/images.py
      - ${code}/pipeline_core/pyramid.py
      - ${code}/pipeline_core/targets
      - ${code}/pipeline_core/learn/common
      - ${code}/pipeline_core/learn/keypoints
    outs: [models/keypoints_stage1]

  keypoints_stage2:
    cmd: planemark stage keypoints_stage2 ${profile}
    params: [seed, processes, warm_start, keypoints_stage2, "profiles.${profile}.keypoints_stage2"]
    deps:
      - data/references
      - data/shards/keypoints_stage2
      - data/shards/keypoints_validation
      - models/keypoints_stage1
      - ${code}/tasks/keypoints_stage2.py
      - ${code}/tasks/training.py
      - ${code}/pipeline_core/params.py
      - ${code}/pipeline_core/shards.py
      - ${code}/pipeline_core/synthesis/poses.py
      - ${code}/pipeline_core/geometry.py
      - ${code}/pipeline_core/images.py
      - ${code}/pipeline_core/pyramid.py
      - ${code}/pipeline_core/targets
      - ${code}/pipeline_core/learn/common
      - ${code}/pipeline_core/learn/keypoints
    outs: [models/keypoints_stage2]

  homonav:
    cmd: planemark stage homonav ${profile}
    params: [seed, processes, warm_start, backbone_folder, homonav, "profiles.${profile}.homonav"]
    deps:
      - data/references
      - data/shards/backgrounds
      - data/shards/roads
      - data/shards/validation_scenes
      - harvest
      - ${code}/tasks/homonav.py
      - ${code}/tasks/training.py
      - ${code}/pipeline_core/harvested.py
      - ${code}/pipeline_core/shards.py
      - ${code}/pipeline_core/geometry.py
      - ${code}/pipeline_core/images.py
      - ${code}/pipeline_core/pyramid.py
      - ${code}/pipeline_core/params.py
      - ${code}/pipeline_core/targets
      - ${code}/pipeline_core/synthesis
      - ${code}/pipeline_core/align/cells.py
      - ${code}/pipeline_core/align/votes.py
      - ${code}/pipeline_core/learn/common
      - ${code}/pipeline_core/learn/homonav
    outs: [models/homonav]

  pairs:
    cmd: planemark stage pairs ${profile}
    params: [seed, processes, backbone_folder, pair_photos, pairs, "profiles.${profile}.pairs"]
    deps:
      - ${pair_photos}
      - ${code}/linked
      - ${code}/tasks/pairs.py
      - ${code}/tasks/training.py
      - ${code}/pipeline_core/geometry.py
      - ${code}/pipeline_core/manifest.py
      - ${code}/pipeline_core/params.py
      - ${code}/pipeline_core/synthesis/clutter.py
      - ${code}/pipeline_core/synthesis/poses.py
      - ${code}/pipeline_core/images.py
      - ${code}/pipeline_core/pyramid.py
      - ${code}/pipeline_core/match
      - ${code}/pipeline_core/learn/common
      - ${code}/pipeline_core/learn/pairs
    outs: [models/pairs]

  bundle:
    cmd: planemark stage bundle ${profile}
    params: [bundle]
    deps:
      - data/references
      - data/shards/validation_scenes
      - models/homonav
      - models/keypoints_stage2
      - ${code}/tasks/bundle.py
      - ${code}/pipeline_core
    outs: [models/bundle]

  evaluate:
    cmd: planemark stage evaluate ${profile}
    params: [evaluate]
    deps:
      - models/bundle
      - models/pairs
      - labelled
      - data/shards/keypoints_test
      - data/shards/test_scenes
      - ${code}/tasks/evaluate.py
      - ${code}/pipeline_core
    outs:
      - reports/report.html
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
