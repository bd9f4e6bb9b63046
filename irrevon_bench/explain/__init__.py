"""One trial's history, for a person: its cause in a sentence, and a timeline."""
