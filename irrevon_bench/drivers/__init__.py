"""Drivers run one arm through one trial, impose its faults and write its history."""
