"""Judges a trial on a real wire from its log alone: what each step left, what is owed, and why."""
