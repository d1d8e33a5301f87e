"""AC-VAE and SCAN: groups of any images, without labels."""
