"""Self-contained HTML reports, their plots, and the formatting of metrics."""
