"""One wire for each protocol, behind the interface in `base`. Nothing else knows a protocol."""
