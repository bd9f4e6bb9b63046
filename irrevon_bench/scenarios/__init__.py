"""Scenarios: one trial as a short file that a person can type, and the incidents that ship as such."""
