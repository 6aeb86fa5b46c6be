"""Models in the files that people deploy, as differentiable modules. Each format's library is imported on first use."""
