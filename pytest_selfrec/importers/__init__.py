"""Readers of other tools' files. Each gives a dataset, a suite or a verdict table."""
