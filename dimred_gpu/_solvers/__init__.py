"""From data or its summary to variances and components."""
