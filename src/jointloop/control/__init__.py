"""Joint-level control that training and deployment share: the joint law, action spaces, limits and stability."""
