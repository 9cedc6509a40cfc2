"""The experiments of the papers, each a list of independent runs with a table and a report."""
