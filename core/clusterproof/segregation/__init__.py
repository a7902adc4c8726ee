"""Test which gene sets split the samples into their classes. See docs/methods/segregation.md."""
