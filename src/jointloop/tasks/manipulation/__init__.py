"""Tasks for arms: reaching, holding a pose, and manipulating an object."""
