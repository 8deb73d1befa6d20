"""The page on which recordings are labelled, and its server."""
