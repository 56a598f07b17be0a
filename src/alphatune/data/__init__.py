"""Reading a member's files as tables, and what their cells mean. Nothing here knows the task or the model."""
