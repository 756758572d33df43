# What `planemark table NAME` runs. A variant is one DVC experiment.
#   sections   come from the profile under study; the others from `smoke`, to cost nothing
#   variants   each sets params, over that profile
#   columns    each names a figure in reports/metrics.json or reports/times.json
#   peers      further rows: the first variant's figures, with one part of each name replaced
keypoints:
  sections: [synthesize, keypoints_stage1, keypoints_stage2]
  variants:
    vgg16-k3: {keypoints_stage1.backbone: vgg16.tv_in1k, keypoints_stage1.keypoints: 3}
    vgg16-k4: {keypoints_stage1.backbone: vgg16.tv_in1k, keypoints_stage1.keypoints: 4}
    vgg16-k5: {keypoints_stage1.backbone: vgg16.tv_in1k, keypoints_stage1.keypoints: 5}
    resnet50-k3: {keypoints_stage1.backbone: resnet50.tv_in1k, keypoints_stage1.keypoints: 3}
    resnet50-k4: {keypoints_stage1.backbone: resnet50.tv_in1k, keypoints_stage1.keypoints: 4}
    resnet50-k5: {keypoints_stage1.backbone: resnet50.tv_in1k, keypoints_stage1.keypoints: 5}
  columns: &keypoint_columns
    Inside mask: keypoints.inside_mask_rate
    Success: keypoints.success_rate
    ARE: keypoints.are
    Error px: keypoints.error_px
    Worst shape inside: min keypoints.shapes.*.inside_mask_rate
    Worst shape success: min keypoints.shapes.*.success_rate
    Worst shape ARE: max keypoints.shapes.*.are
  peers: &keypoint_peers
    SIFT: [keypoints, keypoints.sift]
    ORB: [keypoints, keypoints.orb]
    ECC: [keypoints, keypoints.ecc]

keypoint-counts:
  sections: [synthesize, keypoints_stage1, keypoints_stage2]
  variants:
    k3: {keypoints_stage1.keypoints: 3}
    k4: {keypoints_stage1.keypoints: 4}
    k5: {keypoints_stage1.keypoints: 5}
  columns: *keypoint_columns
  peers: *keypoint_peers

homonav:
  sections: [synthesize, homonav]
  variants:
    straight: {homonav.head: grid}
    no-stable-warp: {homonav.head: grid, homonav.views.stable_warp: 0}
    multi-resolution: {homonav.head: grid, homonav.grid.neck: multi_resolution}
    pooled: {homonav.head: grid, homonav.grid.neck: pooled}
    neighbours-4: {homonav.head: grid, homonav.grid.neighbourhood: 4}
    fine-tuned: {homonav.head: grid, homonav.fine_tuning.steps: 500}
    encoder: {homonav.head: encoder}
  columns:
    Pass 1 error: homonav.pass1_error
    Pass 2 error: homonav.pass2_error
    Pass 1 AUC diag: photos.pass1.auc_diag
    Pass 1 AUC size: photos.pass1.auc
    Pass 2 AUC diag: photos.pass2.auc_diag
    Pass 2 AUC size: photos.pass2.auc
    Pass 2 fps: photos.pass2.fps
    AUC diag: photos.planemark.auc_diag
    AUC size: photos.planemark.auc
    Found: photos.planemark.found
    fps: photos.planemark.fps
    Real pass 2 AUC diag: real.pass2.auc_diag
    Real pass 2 AUC size: real.pass2.auc
    Real AUC diag: real.planemark.auc_diag
    Real AUC size: real.planemark.auc
    Augmented pass 2 AUC diag: real_augmented.pass2.auc_diag
    Augmented pass 2 AUC size: real_augmented.pass2.auc
    Augmented AUC diag: real_augmented.planemark.auc_diag
    Augmented AUC size: real_augmented.planemark.auc
  peers:
    SIFT: [planemark, sift]

pairs:
  sections: [pairs]
  variants:
    correlation: {pairs.method: regressor}
    concatenation: {pairs.method: regressor, pairs.matching: concatenation, pairs.transforms: [affine]}
    subtraction: {pairs.method: regressor, pairs.matching: subtraction, pairs.transforms: [affine]}
    fitted: {pairs.method: fit}
  columns:
    RANSAC: pairs.warps.ransac.pck
    Affine: pairs.warps.affine.pck
    Homography: pairs.warps.homography.pck
    Spline: pairs.warps.spline.pck
    Affine then spline: pairs.warps.affine_spline.pck
    LT-ACC: pairs.lt_acc
    IoU: pairs.iou
    LOC-ERR: pairs.loc_err
