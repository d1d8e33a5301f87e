"""Detection, and alignment to CelebA's frame."""
