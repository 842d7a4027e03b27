"""The views of the central widget. `registry` lists them."""
