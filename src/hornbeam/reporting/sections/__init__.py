"""The sections of a page. Most import matplotlib, so they are imported only when a page is written."""
