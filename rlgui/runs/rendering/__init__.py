"""Pillow renderers for worlds that cannot render themselves."""
