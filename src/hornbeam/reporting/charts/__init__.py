"""The reports' charts, drawn by matplotlib as SVG.

Text stays text in the SVG, where matplotlib escapes it, so the browser's fonts show any script.
"""
