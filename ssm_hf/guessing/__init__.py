"""Learning from few labels, and choosing the clips to label next."""
