"""What an audit of a classifier measures, checks and shows."""
