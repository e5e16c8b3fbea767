"""How the model learns: labels for anchors and proposals, the losses, the schedules, and whole runs."""
