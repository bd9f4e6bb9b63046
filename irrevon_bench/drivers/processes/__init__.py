"""Starts, kills, restarts and reaps processes, and says whether they are busy. It knows no protocol."""
