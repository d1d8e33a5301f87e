"""Polite, resumable downloads."""
