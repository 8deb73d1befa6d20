"""Tables of what happened when."""
