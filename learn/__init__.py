"""The models: VCL embeddings, soft labels, fine-tuning and evaluation."""
