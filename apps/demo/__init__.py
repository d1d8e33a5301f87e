"""A miniature web of drawn faces, run through the real pipeline."""
