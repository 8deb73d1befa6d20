"""Seeded, simulated inputs. Each function fills a folder, given a size."""
