"""The user's labelled faces, and their split into training, validation and test."""
