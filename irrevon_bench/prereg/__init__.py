"""The plan, and the analysis that it fixes before any data is seen."""
