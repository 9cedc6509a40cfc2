"""Tasks for wheeled robots, and their odometry terms and priors."""
