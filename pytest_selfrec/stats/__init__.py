"""Intervals, tests and fits: arrays in, numbers out. It knows no study."""
