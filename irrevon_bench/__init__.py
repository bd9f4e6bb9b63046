"""A fault-injection benchmark for duplicated, lost and orphaned side effects."""
