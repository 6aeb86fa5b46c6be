"""Other people's YOLOs as detectors: their heads, their letterboxing and their NMS."""
