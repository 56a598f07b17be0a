"""The geometry of each figure. `templates/figures.html` draws it, so that every label stays text."""
