"""The kinds of model that members fit. Each is a folder with its own training, scoring and files."""
