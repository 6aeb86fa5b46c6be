"""What an audit of a detector measures, checks and shows."""
