"""Review of soft labels in the FiftyOne App."""
