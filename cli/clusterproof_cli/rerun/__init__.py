"""Repeat a job from its result.json."""
