"""A member under `[privacy]`. docs/privacy-proof.md names the file behind each part of the guarantee."""
