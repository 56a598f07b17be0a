"""What people see: the terminal and the pages, drawn from records alone."""
