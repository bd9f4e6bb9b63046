"""Scoring: pure folds over the event log that never learn which arm they score."""
