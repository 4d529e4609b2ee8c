"""The pretrained networks, assembled from their published weights."""
