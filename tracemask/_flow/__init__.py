"""Which of the app's own code ran in replays, and where a component's output goes in it."""
