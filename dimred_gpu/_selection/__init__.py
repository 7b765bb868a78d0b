"""From a table of counts to scores, an order and a cut."""
