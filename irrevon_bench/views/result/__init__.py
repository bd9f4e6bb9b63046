"""The one view each, as text, JSON, JUnit and HTML, of what a test of somebody's code found."""
