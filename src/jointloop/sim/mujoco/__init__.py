"""MuJoCo: the default simulator, and the model from which other packages compute geometry."""
