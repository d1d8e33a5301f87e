"""Copies of photos and of faces: hashes propose, pixels confirm."""
