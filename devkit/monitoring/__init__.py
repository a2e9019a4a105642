"""Prometheus, dashboards and HTML pages."""
