"""The built-in detector, and detectors from the Hugging Face hub."""
