"""The terms that any task can use: commands, events, curricula, rewards and domain randomisation."""
