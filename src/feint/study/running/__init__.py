"""Running tasks on an executor, and keeping what they make."""
