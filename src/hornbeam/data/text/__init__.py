"""What text means: numbers, dates and labels as people write them.

Training looks at whole columns and records its decisions in the schema. Prediction then reads each value by
those decisions alone. Both work on a column's distinct values, so their cost does not grow with repeats.

The parsers of numbers and dates are imported at first need, since they would add a twentieth to a process's start.
"""
