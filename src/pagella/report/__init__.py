"""Results for people: terminal cards, comparisons, the HTML report, exports and the review page."""
