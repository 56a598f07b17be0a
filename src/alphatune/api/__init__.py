"""What `import alphatune` offers. Heavy libraries are imported by the functions that need them."""
