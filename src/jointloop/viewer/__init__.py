"""The browser viewer and the video export."""
