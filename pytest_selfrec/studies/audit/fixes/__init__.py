"""Fixes for a judge's clear faults.

``remedies.py`` chooses the judges to try, and ``suites.py`` writes the suite that tries them.
``review.py`` measures each, ``trials.py`` rules on whether it worked, and ``gates.py`` says what
would keep the best one so.
"""
