"""A member's rows: read by their input form and task kind, split, and prepared under the agreed schema."""
