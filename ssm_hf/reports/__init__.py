"""Tables, pictures and cards for people to read. Nothing here runs a model."""
