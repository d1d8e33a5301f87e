"""What people touch: the command line, the order of stages, review and the demo."""
