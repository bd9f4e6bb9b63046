"""The simulated driver: runs one arm through one trial in virtual time."""
