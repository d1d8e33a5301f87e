"""The `compare` command: VCL-PL's tables, on a workspace's faces."""
