"""What people decided in review: the log, finding its faces again, and what it amounts to."""
