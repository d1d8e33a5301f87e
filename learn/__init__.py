"""The models: VCL embeddings, soft labels, fine-tuning and evaluation."""

import os

# With huge pages, torch spends far less time having the system map each large tensor.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
