"""Whole recordings: sliding windows, labels over time, and their metrics.

Training, predicting and evaluating all build on this, so that a scored timeline is the one that a
user gets.
"""
