"""Labelled images: readers for each format, checks, and the input pipeline."""
