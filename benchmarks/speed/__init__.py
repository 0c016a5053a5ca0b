"""Every speed target, as a ratio measured side by side with its yardstick."""
