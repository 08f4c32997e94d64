"""Jinja templates, stylesheets and scripts. Installs as `evalkit.templates`."""
