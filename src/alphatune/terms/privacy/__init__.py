"""What the terms say under `[privacy]`: the budget, what must be declared, and the schema that follows."""
