"""A member under `[privacy]`. docs/privacy.md states the guarantee, and names the file behind each part."""
