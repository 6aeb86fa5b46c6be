"""Long recordings, read from their files and cut into windows."""
