"""From a column's text to its values: numbers, dates and labels as people write them."""
