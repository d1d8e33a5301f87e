"""The data: from attribute names to a clean set of aligned faces."""
