"""Simulated services: state machines that do no I/O and never read a clock."""
