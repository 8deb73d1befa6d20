"""From scores to bouts and alarms, and the fitting of their rules."""
