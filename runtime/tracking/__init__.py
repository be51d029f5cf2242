"""From boxes to tracks and events."""
