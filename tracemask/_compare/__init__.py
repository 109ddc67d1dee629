"""Telling whether two answers are the same, and scoring one."""
