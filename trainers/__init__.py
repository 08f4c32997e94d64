"""Thin trainers that write a run and stop. Installs as `evalkit.trainers`."""
