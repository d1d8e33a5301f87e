"""YFCC100M: its metadata, how it is searched, and where its images are."""
