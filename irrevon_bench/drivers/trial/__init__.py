"""One trial of an unchanged program on any wire: its processes, its steps, its faults and its log."""
