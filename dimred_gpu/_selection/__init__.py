"""From rows to a summary, and from that to scores, an order and a cut."""
