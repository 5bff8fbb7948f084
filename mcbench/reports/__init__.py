"""Writes the pages, figures and tables that all studies and commands share."""
