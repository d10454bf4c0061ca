"""From a table to the codes that training reads: sketch, cut, lay out and encode."""
