"""GeoTemplateKPNet: self-supervised keypoints on shapes."""
