"""Functions that each run as a process of their own, and return their figures.

A module imports only what its functions need, since that counts in their peak memory.
"""
